// Which of the user's Codex settings count, and which must not.
import assert from "node:assert/strict";
import { describe } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { codex, configure } from "./backends/codex.mjs";
import { stage } from "./support/stage.mjs";

const TIMER_MS = 100;

describe("Codex: the user's settings", () => {
  const prepare = ({ dir }) =>
    configure(dir, self.model, {
      top: `model = "gpt-5.5"
        model_reasoning_effort = "high"
        model_reasoning_summary = "concise"
        model_verbosity = "high"`,
      tables: `request_max_retries = 3
        stream_max_retries = 3
        stream_idle_timeout_ms = ${TIMER_MS}
        [features]
        config_tools = true
        model_catalog_lookup = true
        pets = true`,
    });
  const self = stage(codex, { prepare });
  const { script, test } = self;

  test("model, effort, summaries and verbosity fill what the request leaves open", async ({
    chat,
    stream,
    views,
  }) => {
    await stream({ model: "default" });
    await stream({ model: "default", reasoningEffort: "low" });
    await (await chat()).say("Through DSH's own loop.");
    assert.deepEqual(
      views.map(({ model, effort, body }) => [
        model,
        effort,
        body.reasoning.summary,
        body.text.verbosity,
      ]),
      [
        ["gpt-5.5", "high", "concise", "high"],
        ["gpt-5.5", "low", "concise", "high"],
        [codex.model, "high", "concise", "high"],
      ],
    );
  });

  test("Codex does not retry", async ({ stream, views }) => {
    script({ error: "server" });
    assert.equal((await stream()).reason.failure.code, "SERVER");
    assert.equal(views.length, 1);
  });

  test("no timer of Codex's ends a silent model", async ({ stream }) => {
    script({ text: "Late.", pause: () => sleep(10 * TIMER_MS) });
    assert.equal((await stream()).text, "Late.");
  });

  test("a request that the vendor reroutes to another model fails, and names both", async ({
    stream,
  }) => {
    script({ text: "From another model.", headers: { "openai-model": "gpt-5.5" } });
    const { reason, text } = await stream();
    assert.deepEqual([reason.failure?.code, text], ["PROVIDER", ""]);
    assert.match(reason.failure.message, /gpt-5\.5 in place of gpt-6\.3-astra/);
  });
});
