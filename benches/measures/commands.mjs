// The commands, from start to exit.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { claudeCode } from "../../tests/e2e/backends/claude-code.mjs";
import { binary } from "../../tests/e2e/support/home.mjs";
import { filler, setUp } from "../host.mjs";
import { ms, race, table, time } from "../measure.mjs";

const { env, dir } = await setUp(claudeCode);
const command = table("Commands, with Claude Code installed", "Command", "Time");
const typed = (bytes) =>
  `${JSON.stringify({ id: 1, method: "stream", params: { provider: "claude-code", model: "default", messages: [{ role: "user", content: filler(bytes) }] } })}\n`;
// Without the plugin's config, the key would not be passed on.
const keyed = { ...env, ANTHROPIC_AUTH_TOKEN: "scripted" };
for (const [name, args, input] of [
  ["`models`", ["models"]],
  ["`doctor`", ["doctor"]],
  ["`ask`, 20 KB on stdin", ["ask"], filler(20_000)],
  ["`ask`, 200 KB on stdin", ["ask"], filler(200_000)],
  ["`--stdio`, one typed line of 20 KB", ["--stdio"], typed(20_000)],
  ["`--stdio`, one typed line of 200 KB", ["--stdio"], typed(200_000)],
  ["`use`", ["use", "claude-code/opus"]],
  ["`usage`", ["usage"]],
  ["`install`, repeated", ["install", "--profile", "headless"]],
]) {
  const sample = () =>
    time(async () => {
      const child = spawn(binary, args, {
        env: keyed,
        cwd: dir,
        stdio: ["pipe", "ignore", "ignore"],
      });
      child.stdin.end(input);
      const [code] = await once(child, "exit");
      if (code !== 0) throw new Error(`${name} failed`);
    });
  command(name, ms((await race({ sample }, { rounds: 5, warmUp: 1, pause: 500 })).sample));
}
