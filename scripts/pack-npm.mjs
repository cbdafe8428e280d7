// Packs the npm packages of a release: one for each platform's binary, and the plugin, which depends on them optionally.
//
//   node scripts/pack-npm.mjs BINARIES OUT
//
// BINARIES has a folder for each platform, named as in Node (`linux-x64`), with the executable in it. This machine's
// has to be among them, as it writes the plugin.
import { execFileSync } from "node:child_process";
import {
  chmodSync,
  cpSync,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  readdirSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";

const [binaries, out] = process.argv.slice(2).map((path) => resolve(path));
if (!out) throw new Error("usage: node scripts/pack-npm.mjs BINARIES OUT");
const work = mkdtempSync(join(tmpdir(), "pack-npm-"));
process.on("exit", () => rmSync(work, { recursive: true }));
mkdirSync(out, { recursive: true });

function pack(dir, manifest) {
  writeFileSync(join(dir, "package.json"), `${JSON.stringify(manifest, null, 2)}\n`);
  cpSync(new URL("../LICENSE", import.meta.url), join(dir, "LICENSE"));
  execFileSync("npm", ["pack", "--loglevel=warn", "--pack-destination", out], {
    cwd: dir,
    stdio: "inherit",
  });
}

const manifest = JSON.parse(readFileSync(new URL("../shim/package.json", import.meta.url)));
const { name, version, license } = manifest;
const optionalDependencies = {};
for (const platform of readdirSync(binaries)) {
  const [os, cpu] = platform.split("-");
  const file = os === "win32" ? `${name}.exe` : name;
  const copy = join(work, platform, "bin", file);
  cpSync(join(binaries, platform, file), copy);
  // A workflow's artifacts lose their permissions.
  chmodSync(copy, 0o755);
  pack(join(work, platform), {
    name: `${name}-${platform}`,
    version,
    description: `The ${name} binary for ${os} on ${cpu}`,
    license,
    os: [os],
    cpu: [cpu],
  });
  optionalDependencies[`${name}-${platform}`] = version;
}

const plugin = join(work, "plugin");
execFileSync(join(work, `${process.platform}-${process.arch}`, "bin", name), [
  "install",
  "--out",
  plugin,
]);
rmSync(join(plugin, "bin"), { recursive: true });
cpSync(new URL("../README.md", import.meta.url), join(plugin, "README.md"));
pack(plugin, { ...manifest, optionalDependencies });
