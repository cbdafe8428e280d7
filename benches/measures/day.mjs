// Uncached input over a working day in real DSH, against DSH's own provider for the same vendor's API.
import { claudeCode } from "../../tests/e2e/backends/claude-code.mjs";
import { codex } from "../../tests/e2e/backends/codex.mjs";
import { copilot } from "../../tests/e2e/backends/copilot.mjs";
import { opencode1, opencode2, opencode2Apis } from "../../tests/e2e/backends/opencode.mjs";
import { direct, runDay, wholeDay } from "../../tests/e2e/support/day.mjs";
import { table } from "../measure.mjs";

/** Qoder and a bridge are left out: a fake's use of the cache would say nothing about them. */
const BACKENDS = {
  "Claude Code": claudeCode,
  Codex: codex,
  Copilot: copilot,
  "OpenCode 2": opencode2,
  "OpenCode 2 on Anthropic's API": opencode2Apis.Anthropic,
  "OpenCode 2 on the Responses API": opencode2Apis.Responses,
  "OpenCode 1": opencode1,
};

const count = (tokens) => tokens.toLocaleString("en");

for (const seed of [1, 2]) {
  const row = table(
    `Working day ${seed}`,
    "Backend",
    "Steps",
    "Model requests",
    "Uncached tokens",
    "Direct API",
    "Ratio",
    "Largest excess",
  );
  const limits = {};
  for (const [name, backend] of Object.entries(BACKENDS)) {
    const limit = (limits[backend.api] ??= await runDay(direct(backend.api), wholeDay(seed), seed));
    const { steps, requests, uncached, byKind } = await runDay(backend, wholeDay(seed), seed);
    const excess = (kind) => byKind[kind] - limit.byKind[kind];
    const [worst] = Object.keys(byKind).sort((a, b) => excess(b) - excess(a));
    const ratio = `${(uncached / limit.uncached).toFixed(2)}x`;
    const largest = `${worst}: ${count(excess(worst))}`;
    row(name, steps, requests, count(uncached), count(limit.uncached), ratio, largest);
  }
}
