// `install` and `uninstall` on real DSH, and the npm packages of a release.
import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { once } from "node:events";
import {
  appendFileSync,
  cpSync,
  existsSync,
  globSync,
  mkdtempSync,
  readFileSync,
  readdirSync,
  rmSync,
} from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { describe, it } from "node:test";
import { claudeCode } from "./backends/claude-code.mjs";
import { binary, root, toolBin, write } from "./support/home.mjs";
import { dsh010 } from "./support/hosts.mjs";
import { newUser } from "./support/user.mjs";

const manifest = (dir) => JSON.parse(readFileSync(join(dir, "package.json")));
const withPlugin = (dshHome) =>
  readdirSync(join(dshHome, "profiles")).filter(
    (name) =>
      name !== "node_modules" &&
      manifest(join(dshHome, "profiles", name)).dsh.profile.bundles.includes("dsh-llmd"),
  );

const filesIn = (dir) =>
  readdirSync(dir).map((name) => [name, readFileSync(join(dir, name), "utf8")]);

describe("install", () => {
  it("covers the usual profiles and all that exist with no pnpm or Node, and uninstall undoes it", async (t) => {
    const user = await newUser(t, claudeCode);
    const options = { env: { PATH: `${toolBin("claude")}:${user.host.bin}` } };
    user.configure();
    await user.ok(binary, ["install", "--profile", "mine"], options);
    assert.match(
      await user.ok(binary, ["install"], options),
      /\n {2}dsh-llmd use claude-code\/default\n$/,
    );
    assert.deepEqual(withPlugin(user.dshHome), ["acp", "headless", "mine", "sdk", "web"]);
    assert.match(await user.dsh("headless", "--dump-config"), /provider: deepseek-official/);
    await user.ok(binary, ["uninstall", "--profile", "web"], options);
    assert.deepEqual(withPlugin(user.dshHome), ["acp", "headless", "mine", "sdk"]);
    await user.assertTaskRuns();

    await user.ok(binary, ["uninstall"], options);
    const untouched = join(user.dir, "untouched");
    await user.ok(user.dshProgram, ["acp", "--dump-config"], { env: { DSH_HOME: untouched } });
    assert.deepEqual(
      filesIn(join(user.dshHome, "profiles/acp")),
      filesIn(join(untouched, "profiles/acp")),
    );
    assert.deepEqual(
      [withPlugin(user.dshHome), existsSync(join(user.dshHome, "llmd"))],
      [[], false],
    );
    await assert.rejects(user.runTask("x"), /claude-code/);
    assert.match(await user.ok(binary, ["uninstall"]), /nothing to remove/);
  });

  it("upgrades and removes what pnpm has installed, and pnpm goes on working beside it", async (t) => {
    const user = await newUser(t, claudeCode);
    const plugin = (...args) => user.dsh("plugin", "--profile", "headless", ...args);
    const addOther = (name) => {
      write(join(user.dir, name, "package.json"), { name, version: "1.0.0" });
      return plugin("add", `file:${join(user.dir, name)}`);
    };
    // This is how the release that has config format 1 installed itself.
    const build = join(user.dshHome, "llmd/0123456789abcdef");
    await user.ok(binary, ["install", "--out", build]);
    write(join(build, "of-the-old-build.js"), "");
    await plugin("add", `file:${build}`);
    await addOther("first");
    const modules = join(user.dshHome, "profiles/headless/node_modules");

    await user.ok(binary, ["install", "-p", "headless"]);
    assert.ok(!existsSync(build) && !existsSync(join(modules, "dsh-llmd/of-the-old-build.js")));
    await user.assertTaskRuns();
    await addOther("second");
    await user.assertTaskRuns();
    await user.ok(binary, ["uninstall"]);
    assert.deepEqual(globSync("{,.bin/}dsh-llmd*", { cwd: modules }), []);
    await addOther("third");
    assert.deepEqual(globSync("*", { cwd: modules }).sort(), ["first", "second", "third"]);
  });

  it("replaces another build, keeps one copy, and repairs deleted files", async (t) => {
    const user = await newUser(t, claudeCode);
    const other = join(user.dir, "other");
    cpSync(binary, other);
    appendFileSync(other, "another build");
    for (const dshHome of [join(mkdtempSync(join(tmpdir(), "plain")), "dsh"), user.dshHome]) {
      const options = { env: { DSH_HOME: dshHome } };
      const installed = join(dshHome, "profiles/headless/node_modules/dsh-llmd");
      await user.ok(other, ["install", "-p", "headless"], options);
      assert.match((await user.doctor([], options)).profiles.findings[0].text, /another build/);
      for (const deleted of [[], [installed], [join(dshHome, "llmd")]]) {
        for (const dir of deleted) rmSync(dir, { recursive: true });
        await user.ok(binary, ["install", "-p", "headless"], options);
        assert.ok(readFileSync(join(installed, "bin/dsh-llmd")).equals(readFileSync(binary)));
        assert.equal(readdirSync(join(dshHome, "llmd")).length, 1);
      }
      rmSync(join(dshHome, "llmd"), { recursive: true });
      await user.ok(other, ["install", "-p", "headless"], options);
    }
    await user.assertTaskRuns();
  });

  it("uses the desktop app's own dsh for its profile, and goes on if that refuses", async (t) => {
    const user = await newUser(t, claudeCode);
    await user.dsh("plugin", "--profile", "headless", "install");
    const profiles = join(user.dshHome, "profiles");
    cpSync(join(profiles, "headless"), join(profiles, "desktop"), { recursive: true });
    // No other `dsh` opens that profile, so without the app's its patch file is read.
    const config = { claudeCode: { ...user.config.claudeCode, include: ["haiku"] } };
    write(join(profiles, "desktop/cordis.patch.yml"), [{ id: "llmd", config }]);
    const listed = JSON.parse(
      await user.ok(binary, ["models", "claude-code", "--json", "--profile", "desktop"]),
    );
    assert.deepEqual(
      listed.map(({ id }) => id),
      ["haiku"],
    );
    write(
      join(user.dir, "Applications/DeepSeek Harness.app/Contents/Resources/runtime/cli/bin/dsh"),
      "#!/bin/sh\necho locked; exit 1",
      { mode: 0o755 },
    );
    const { code, stderr } = await user.llmd(["install", "-p", "desktop", "-p", "headless"]);
    assert.deepEqual([code, withPlugin(user.dshHome)], [1, ["headless"]]);
    assert.match(stderr, /profile desktop.*Quit the desktop app.*\nlocked/);
  });

  it("finds a DSH that was only ever booted, as with npx", async (t) => {
    const user = await newUser(t, claudeCode, { host: dsh010 });
    await user.dsh("--profile", "headless", "--help");
    await user.ok(binary, ["install"], {
      env: { PATH: `${dirname(process.execPath)}:/usr/bin:/bin` },
    });
    assert.deepEqual(withPlugin(user.dshHome), ["headless", "web"]);
    await user.ok(binary, ["use", "claude-code/haiku"]);
    await user.assertTaskRuns();
  });

  it("--out writes a package that DSH takes, and never over someone's files", async (t) => {
    const user = await newUser(t, claudeCode);
    write(join(user.project, "package.json"), { name: "mine" });
    assert.match((await user.llmd(["install", "--out", "."])).stderr, /holds other files/);
    for (let times = 0; times < 2; times++) await user.ok(binary, ["install", "--out", "plugin"]);
    await user.dsh("plugin", "--profile", "headless", "add", "file:./plugin");
    await user.assertTaskRuns();
  });
});

/** Serves the tarballs in `dir` as an npm registry would. */
async function startRegistry(t, user, dir) {
  const files = new Map();
  const server = createServer(({ url }, response) =>
    response.writeHead(files.has(url) ? 200 : 404).end(files.get(url)),
  );
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  const url = `http://127.0.0.1:${server.address().port}`;
  for (const file of readdirSync(dir)) {
    const about = JSON.parse(
      await user.ok("tar", ["-xzOf", join(dir, file), "package/package.json"]),
    );
    const bytes = readFileSync(join(dir, file));
    const dist = {
      tarball: `${url}/-/${file}`,
      integrity: `sha512-${createHash("sha512").update(bytes).digest("base64")}`,
    };
    const { name, version } = about;
    assert.equal(about.scripts, undefined);
    files.set(`/-/${file}`, bytes);
    files.set(
      `/${name}`,
      JSON.stringify({
        name,
        "dist-tags": { latest: version },
        time: { [version]: new Date(0) },
        versions: { [version]: { ...about, dist } },
      }),
    );
  }
  return url;
}

describe("a release's npm packages, from a local registry", () => {
  it("run a DSH task and the commands, with only this platform's binary", async (t) => {
    const user = await newUser(t, claudeCode);
    const platform = `${process.platform}-${process.arch}`;
    const [binaries, packages, prefix] = ["binaries", "packages", "prefix"].map((name) =>
      join(user.dir, name),
    );
    write(join(binaries, platform, "dsh-llmd"), readFileSync(binary));
    write(join(binaries, "win32-x64/dsh-llmd.exe"), "For another platform.");
    await user.ok(process.execPath, [join(root, "scripts/pack-npm.mjs"), binaries, packages]);
    const registry = `--registry=${await startRegistry(t, user, packages)}`;

    await user.dsh("plugin", "--profile", "headless", "add", "dsh-llmd", registry);
    const installed = readdirSync(join(user.dshHome, "profiles/headless/node_modules")).filter(
      (name) => name.startsWith("dsh-llmd"),
    );
    assert.deepEqual(installed, ["dsh-llmd", `dsh-llmd-${platform}`]);
    await user.assertTaskRuns();

    await user.ok("npm", ["install", "--global", "--prefix", prefix, "dsh-llmd", registry]);
    await user.ok(join(prefix, "bin/dsh-llmd"), ["install", "--profile", "web"]);
    assert.deepEqual(withPlugin(user.dshHome), ["headless", "web"]);
    assert.equal((await user.exec(join(prefix, "bin/dsh-llmd"), ["ask"])).code, 1);
  });
});
