// The ways to get dsh-llmd. `scripts/test installs` builds the binaries and deletes their sources.
import assert from "node:assert/strict";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { it } from "node:test";
import { claudeCode } from "../e2e/backends/claude-code.mjs";
import { codeOf } from "../e2e/support/docs.mjs";
import { toolBin, write } from "../e2e/support/home.mjs";
import { newUser } from "../e2e/support/user.mjs";

const installedFrom = (source) => join(process.env.INSTALLS, source, "bin/dsh-llmd");

for (const source of ["git", "crate", "readme"]) {
  it(`an install from the ${source} runs a DSH task`, async (t) => {
    const user = await newUser(t, claudeCode);
    await user.ok(installedFrom(source), ["install", "--profile", "headless"]);
    await user.assertTaskRuns();
  });
}

it("the packed plugin runs a DSH task, and has the commands", async (t) => {
  const user = await newUser(t, claudeCode);
  await user.ok(installedFrom("crate"), ["install", "--out", "plugin"]);
  const tarball = (await user.ok("npm", ["pack", "./plugin"])).trim();
  rmSync(join(user.project, "plugin"), { recursive: true });
  await user.dsh("plugin", "--profile", "headless", "add", `./${tarball}`);
  await user.assertTaskRuns();
  assert.match(
    await user.dsh("plugin", "--profile", "headless", "exec", "dsh-llmd", "models"),
    /claude-code +default/,
  );
});

it("the wheel runs the manual's Python task beside DSH's wheels, with no Node on PATH", async (t) => {
  const user = await newUser(t, claudeCode);
  const bin = join(process.env.INSTALLS, "wheel/bin");
  const options = { env: { PATH: `${toolBin("claude")}:${bin}` } };
  assert.equal((await user.exec("node", ["--version"], options)).code, "ENOENT");
  user.configure();
  // The environment is not activated yet, so `dsh` is not on PATH.
  await user.ok(installedFrom("wheel"), ["install"], { env: { PATH: toolBin("claude") } });
  const secret = crypto.randomUUID();
  write(join(user.project, "notes.txt"), secret);
  const [program] = codeOf("docs/headless.md", "python");
  assert.match(await user.ok("python", ["-c", program], options), new RegExp(secret));
});
