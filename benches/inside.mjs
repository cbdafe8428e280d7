// Runs a module inside real DSH, on DSH's own Node, as the only plugin of a throwaway profile.
import { cpSync, mkdtempSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { run, write } from "../tests/e2e/support/home.mjs";
import { root } from "../tests/e2e/support/hosts.mjs";

/**
 * `source` can import DSH's packages, and the shim as `./shim/index.js`. Resolves with what it printed, and has the
 * process as `child`.
 */
export function runInside(host, source) {
  const home = mkdtempSync(join(tmpdir(), "bench"));
  const profile = join(home, "profiles/bench");
  cpSync(join(root, "shim"), join(profile, "shim"), { recursive: true });
  write(join(profile, "package.json"), { dsh: { profile: { bundles: [] } } });
  write(join(profile, "cordis.patch.yml"), [{ insert: [{ id: "bench", name: "./bench.mjs" }] }]);
  // In the wheel, `execPath` is DSH itself, which runs no script.
  const prologue = `process.execPath = ${JSON.stringify(process.execPath)}`;
  write(
    join(profile, "bench.mjs"),
    `${prologue}
    try { ${source} } catch (error) { console.error(error); process.exit(1) }
    process.stdout.write("", () => process.exit(0))
    await new Promise(() => {})`,
  );
  return run(join(host.bin, "dsh"), ["--profile", "bench"], {
    env: { ...ENV, DSH_HOME: home },
    cwd: home,
  });
}

/** A measure replaces this process's environment with that of the home under test. */
const ENV = { ...process.env };
