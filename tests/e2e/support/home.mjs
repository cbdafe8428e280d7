// A throwaway HOME with the plugin installed in DSH's headless profile and one backend pointed at the scripted model.
import { execFile } from "node:child_process";
import { mkdirSync, mkdtempSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, dirname, join } from "node:path";
import { promisify } from "node:util";
import { current, root, toolBin } from "./hosts.mjs";

if (!process.env.DSH_LLMD_OFFLINE)
  throw new Error("This starts real CLIs. Run it through scripts/test or scripts/offline.");

export { root, toolBin };
export const binary = process.env.DSH_LLMD_TEST_BINARY ?? join(root, "target/debug/dsh-llmd");
export const run = promisify(execFile);

export function write(path, content, options) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(
    path,
    typeof content === "string" || Buffer.isBuffer(content) ? content : JSON.stringify(content),
    options,
  );
  return path;
}

/** `backend.setUp({ dir, model })` gives `{ path, env, config }`. `options` add to the last two, and may name a `host`. */
export async function createHome(backend, model, options = {}) {
  const dir = mkdtempSync(join(tmpdir(), "home 家 "));
  const project = join(dir, "project");
  mkdirSync(project);
  const host = options.host ?? current;
  const setUp = await backend.setUp({ dir, model });
  const path = [
    ...(setUp.path ?? []),
    host.bin,
    toolBin("pnpm"),
    dirname(process.execPath),
    "/usr/bin",
    "/bin",
  ];
  const env = {
    HOME: dir,
    DSH_HOME: join(dir, ".dsh"),
    TMPDIR: tmpdir(),
    LANG: "C.UTF-8",
    PATH: path.join(delimiter),
    ...setUp.env,
    ...options.env,
  };
  const config = { ...setUp.config, ...options.config };
  // With a CLI on PATH, `install` would start it to see if it is logged in.
  const PATH = path.slice(setUp.path?.length ?? 0).join(delimiter);
  await run(options.binary ?? binary, ["install", "--profile", "headless"], {
    env: { ...env, PATH },
  });

  /** Saves the config as a user would. */
  const saveConfig = (config) =>
    write(join(env.DSH_HOME, "profiles/headless/cordis.patch.yml"), [{ id: "llmd", config }]);
  if (options.configInProfile) saveConfig(config);

  const dshProgram = join(host.bin, "dsh");
  /** DSH's arguments, with `rows` added to its config. JSON is YAML. */
  const dshArgs = (rows = []) => {
    const ours = [
      // DSH refuses to edit a row that a `--patch` overrides.
      ...(options.configInProfile ? [] : [{ id: "llmd", config }]),
      { id: "agent-default-model", config: { provider: backend.route, model: backend.model } },
    ];
    return [
      "--profile",
      "headless",
      "--patch",
      write(join(dir, "patch.yml"), [...ours, ...host.rows, ...rows]),
    ];
  };
  /** Runs a task as a user of headless DSH would. */
  const runTask = (task, rows) => {
    const running = run(dshProgram, [...dshArgs(rows), task], { env, cwd: project });
    running.child.stdin.end();
    return running;
  };
  /** Runs `dsh-llmd`, which reads the config from the profile. */
  const command = (...args) => run(binary, args, { env, cwd: project });
  return { command, dir, project, env, config, host, dshProgram, dshArgs, runTask, saveConfig };
}
