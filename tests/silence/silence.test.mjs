// Each CLI has timers that end a request after 300 s. Only a model that is really silent for longer shows them off.
import assert from "node:assert/strict";
import { describe } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { claudeCode } from "../e2e/backends/claude-code.mjs";
import { codex } from "../e2e/backends/codex.mjs";
import { copilot } from "../e2e/backends/copilot.mjs";
import { opencode1, opencode2 } from "../e2e/backends/opencode.mjs";
import { stage } from "../e2e/support/stage.mjs";

const SILENCE_MS = 360_000;

describe("A model that is silent for six minutes", { concurrency: true }, () => {
  for (const [name, backend] of Object.entries({
    claudeCode,
    codex,
    copilot,
    opencode1,
    opencode2,
  })) {
    describe(name, () => {
      const { script, test } = stage(backend);

      test(
        "is waited for, before its response and inside it",
        async ({ stream }) => {
          const late = { text: "Late." };
          script(() => sleep(SILENCE_MS, late), { ...late, pause: () => sleep(SILENCE_MS) });
          const steps = await Promise.all(["one", "two"].map((sessionId) => stream({ sessionId })));
          for (const { reason, text } of steps)
            assert.deepEqual([reason, text], [{ kind: "stop" }, "Late."]);
        },
        2 * SILENCE_MS,
      );
    });
  }
});
