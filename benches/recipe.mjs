// How the daemon really starts a CLI, recorded from one turn, so that floors and peers run it the same way.
import { spawn } from "node:child_process";
import { cpSync, globSync, mkdtempSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { write } from "../tests/e2e/support/home.mjs";
import { startHost } from "./host.mjs";
import { settle } from "./measure.mjs";

const TAP = `#!/bin/sh
start=$(mktemp "$(dirname "$0")/start.XXXXXX")
PATH=\${PATH#*:}
printf '%s\\0' "$PWD" "$@" >"$start.args"
env -0 >"$start.env"
tee "$start.input" | "$(basename "$0")" "$@"`;

/**
 * `frames` is what the daemon wrote to the CLI, and `start(args)` starts the CLI again.
 * It has to be called before the home's own host starts.
 */
export async function recordRecipe(home, program) {
  const tap = mkdtempSync(join(home.dir, "tap"));
  write(join(tap, program), TAP, { mode: 0o755 });
  const host = await startHost({ ...home, env: { ...home.env, PATH: `${tap}:${home.env.PATH}` } });
  await host.chat().say("Show the recipe.");
  // The daemon takes its private folders with it, and the next one replaces the tapped CLI's catalog.
  const theirs = join(home.dir, ".cache/dsh-llmd");
  const kept = join(tap, "cache");
  cpSync(theirs, kept, { recursive: true, verbatimSymlinks: true });
  await host.close();
  await settle();

  const read = (file) => readFileSync(file, "utf8").replaceAll(theirs, kept);
  const entries = (file) => read(file).split("\0").slice(0, -1);
  const weight = (start) => [statSync(`${start}.input`).size, statSync(`${start}.env`).mtimeMs];
  const heavierFirst = (a, b) => weight(b)[0] - weight(a)[0] || weight(b)[1] - weight(a)[1];
  // Of a look at the version, a spare and the like, the last of those that were told most has run the turn.
  const starts = globSync(join(tap, "*.input")).map((file) => file.slice(0, -".input".length));
  const [start] = starts.sort(heavierFirst);
  const [cwd, ...args] = entries(`${start}.args`);
  const env = Object.fromEntries(entries(`${start}.env`).map((entry) => entry.split(/=(.*)/s)));
  const lines = read(`${start}.input`)
    .split("\n")
    .filter((line) => line.startsWith("{"));
  return {
    args,
    env,
    frames: lines.map((line) => JSON.parse(line)),
    start: (given = args) => spawn(program, given, { env, cwd, stdio: ["pipe", "pipe", "ignore"] }),
    cwd,
  };
}
