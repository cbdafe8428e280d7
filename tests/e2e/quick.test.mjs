// One tool round on each backend, under current DSH: `scripts/test quick`.
import assert from "node:assert/strict";
import { describe } from "node:test";
import { bridge } from "./backends/bridge.mjs";
import { claudeCode } from "./backends/claude-code.mjs";
import { codex } from "./backends/codex.mjs";
import { copilot } from "./backends/copilot.mjs";
import { opencode1, opencode2 } from "./backends/opencode.mjs";
import { qoder } from "./backends/qoder.mjs";
import { probe, stage } from "./support/stage.mjs";

for (const [name, backend] of Object.entries({
  claudeCode,
  codex,
  copilot,
  opencode2,
  opencode1,
  qoder,
  bridge,
})) {
  describe(name, () => {
    stage(backend).test("a tool round", async ({ script, chat }) => {
      script({ calls: [probe("this")] }, { text: "Done." });
      const { text, results } = await (await chat()).say("Use the tool.");
      assert.deepEqual([text, results[0].content[0].text], ["Done.", "result of this"]);
    });
  });
}
