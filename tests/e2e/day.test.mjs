// A short working day costs no more uncached input than on DSH's own provider. `scripts/bench day` runs whole ones.
import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { claudeCode } from "./backends/claude-code.mjs";
import { codex } from "./backends/codex.mjs";
import { opencode2Apis } from "./backends/opencode.mjs";
import { OFTEN, direct, runDay } from "./support/day.mjs";

const SEED = 3;
const KINDS = [...OFTEN, "planMode", "subagents", "pause", "restart"];

describe("a working day", () => {
  for (const [name, backend, kinds] of [
    ["Claude Code", claudeCode, KINDS],
    // Codex's cache key is its thread's id, which ends with the process.
    ["Codex", codex, KINDS.filter((kind) => kind !== "restart")],
    ["OpenCode 2", opencode2Apis.Responses, KINDS],
  ]) {
    it(`on ${name} takes one request a step, and at most 1.05 times a direct API's input`, async () => {
      const limit = await runDay(direct(backend.api), kinds, SEED);
      const day = await runDay(backend, kinds, SEED);
      assert.equal(day.requests, day.steps);
      assert.ok(day.uncached <= 1.05 * limit.uncached, JSON.stringify({ day, limit }));
    });
  }
});
