// Which of the user's OpenCode settings count, and what passes through OpenCode unchanged.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { configFile, opencode1, opencode2, opencode2Apis } from "./backends/opencode.mjs";
import { result, user } from "./support/dsh.mjs";
import { write } from "./support/home.mjs";
import { PROBE, probe, stage } from "./support/stage.mjs";

const TIMER_MS = 100;
const MARKUP =
  "/init @build @a.txt !`id` $ARGUMENTS {env:HOME} {file:/etc/hostname} <think>x</think> [REDACTED] <system-reminder>y</system-reminder>";

/** Both versions have a way to give the default model a variant. */
const DEFAULTS = {
  2: { model: "dialects/kimi-able#high" },
  1: { agent: { build: { model: "dialects/kimi-able", variant: "high" } } },
};

for (const [major, backend] of [
  [2, opencode2],
  [1, opencode1],
]) {
  describe(`OpenCode ${major}: the user's settings`, () => {
    function prepare({ dir }) {
      const config = JSON.parse(readFileSync(configFile(dir)));
      const { scripted } = config.provider;
      Object.assign(scripted.options, {
        timeout: TIMER_MS,
        headerTimeout: TIMER_MS,
        chunkTimeout: TIMER_MS,
        maxRetries: 3,
      });
      scripted.models.able.options = { reasoningEffort: "low" };
      write(configFile(dir), { ...config, ...DEFAULTS[major] });
    }
    const { script, test } = stage(backend, { prepare });

    test("the default model, its variant and a model's options fill what the request leaves open", async ({
      stream,
      views,
    }) => {
      await stream({ model: "default" });
      await stream({ model: "default", reasoningEffort: "low" });
      await stream();
      await stream({ reasoningEffort: "high" });
      assert.deepEqual(
        views.map(({ model, effort }) => `${model} ${effort}`),
        ["kimi-able high", "kimi-able low", "able low", "able high"],
      );
      return { exact: false };
    });

    test("no timer of OpenCode's ends a silent model", async ({ stream }) => {
      script(() => sleep(10 * TIMER_MS, { text: "Late." }));
      assert.equal((await stream()).text, "Late.");
    });

    test("OpenCode does not retry", async ({ stream, views }) => {
      script({ error: "server" });
      assert.equal((await stream()).reason.failure.code, "SERVER");
      assert.equal(views.length, 1);
    });

    test("text that looks like OpenCode's markup passes unchanged both ways", async ({
      stream,
      views,
    }) => {
      script({ text: MARKUP });
      const { text } = await stream({ system: MARKUP, messages: [user(MARKUP)] });
      assert.deepEqual([text, views[0].items[0].text], [MARKUP, MARKUP]);
      assert.ok(views[0].system.endsWith(MARKUP));
    });
  });
}

describe("OpenCode 1: instructions that cannot be switched off", () => {
  const { test } = stage(opencode1, {
    prepare({ dir, env }) {
      const instructions = [write(join(dir, "rules.md"), "Planted rules.")];
      env.OPENCODE_CONFIG = write(join(dir, "custom.json"), { instructions });
    },
  });

  test("the step fails, and says what to do", async ({ stream, views }) => {
    assert.match((await stream()).reason.failure.message, /rules\.md.*Move that key/);
    assert.equal(views.length, 0);
    return { exact: false };
  });
});

describe("OpenCode 2 on each API", () => {
  const { script, test } = stage(opencode2);

  for (const [name, { model, api, temperature }] of Object.entries(opencode2Apis)) {
    test(`${name}: an answer goes back as it came`, async ({ stream, views }) => {
      const raw = '{"ask":[943.4820754716981,1.0]}';
      const second = api === "chat-completions" ? [] : [{ reasoning: "Second." }];
      script({ blocks: [{ reasoning: "First." }, { name: "probe", raw }, ...second, probe("b")] });
      const request = { model, tools: [PROBE] };
      const first = await stream(request);
      assert.deepEqual(JSON.parse(first.calls[0].arguments), JSON.parse(raw));
      const results = first.calls.map((call) => result(call, "Fine."));
      const next = await stream({
        ...request,
        messages: [user("The prompt."), first.message, ...results],
      });
      assert.equal(next.reason.kind, "stop");

      const answer = views[1].items.filter(({ role }) => role === "assistant");
      assert.deepEqual(
        answer.map(({ reasoning, name }) => reasoning ?? name),
        ["First.", "probe", ...second.map(({ reasoning }) => reasoning), "probe"],
      );
      assert.deepEqual(answer[1].args, JSON.parse(raw));
      if (name === "Kimi") assert.equal(answer[1].call, "functions.probe:0");
      if (api !== "chat-completions") assert.match(views[1].raw, /signed-1/);
      return { exact: false };
    });

    test(`${name}: a temperature is passed on only while the model does not reason`, async ({
      stream,
      views,
    }) => {
      await stream({ model, temperature: 0 });
      await stream({ model, temperature: 0, reasoningEffort: "high" });
      assert.deepEqual(
        views.map((view) => view.temperature),
        [temperature ? 0 : undefined, undefined],
      );
      return { exact: false };
    });
  }

  test("a model that refuses a temperature is asked without one from then on", async ({
    stream,
    views,
  }) => {
    const body = {
      error: { message: "Unsupported value: 'temperature' does not support 0 with this model." },
    };
    script({ error: { status: 400, body } }, { text: "Allowed." });
    assert.equal((await stream({ temperature: 0 })).text, "Allowed.");
    await stream({ temperature: 0 });
    assert.deepEqual(
      views.map(({ temperature }) => temperature),
      [0, undefined, undefined],
    );
    return { exact: false };
  });
});
