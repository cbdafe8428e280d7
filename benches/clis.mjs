// The real CLIs that can run a turn with no account.
import { mkdtempSync } from "node:fs";
import { join } from "node:path";
import { claudeCode } from "../tests/e2e/backends/claude-code.mjs";
import { codex } from "../tests/e2e/backends/codex.mjs";
import { copilot } from "../tests/e2e/backends/copilot.mjs";
import { opencode1, opencode2 } from "../tests/e2e/backends/opencode.mjs";
import { SYSTEM, TOOLS } from "./host.mjs";

export const REAL = [
  {
    name: "Claude Code",
    backend: claudeCode,
    program: "claude",
    floor: "floors/claude-code",
    sdk: "peers/claude-sdk",
  },
  {
    name: "Codex",
    backend: codex,
    program: "codex",
    floor: "floors/codex",
    sdk: "peers/codex-sdk",
  },
  { name: "Copilot", backend: copilot, program: "copilot", floor: "floors/copilot" },
  { name: "OpenCode 2", backend: opencode2, program: "opencode", floor: "floors/opencode2" },
  { name: "OpenCode 1", backend: opencode1, program: "opencode", floor: "floors/opencode1" },
];

/** A conversation on a floor or a peer, if it has that `way` to start one. */
export async function startDirect(module, { env, dir, backend }, recipe, way = "start") {
  const ways = await import(`./${module}.mjs`);
  return ways[way]?.({
    recipe,
    env,
    dir: mkdtempSync(join(dir, "direct")),
    model: backend.model,
    system: SYSTEM,
    tools: TOOLS,
  });
}
