// Which of the user's Claude Code settings count, and which must not.
import assert from "node:assert/strict";
import { join } from "node:path";
import { describe } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { claudeCode } from "./backends/claude-code.mjs";
import { write } from "./support/home.mjs";
import { stage } from "./support/stage.mjs";

const TIMER_MS = 100;

const withSettings = (settings) =>
  stage(claudeCode, { prepare: ({ dir }) => write(join(dir, ".claude/settings.json"), settings) });

describe("Claude Code with a gateway's model in its settings", () => {
  const { test } = withSettings({ env: { ANTHROPIC_MODEL: "pantry-large" } });

  test("that model is listed, and is what `default` means", async ({ dsh, stream, views }) => {
    const listed = await dsh.run(({ ctx }) => ctx.llm.listModels("claude-code"));
    assert.ok(listed.some(({ id }) => id === "pantry-large"));
    await stream({ model: "default" });
    await stream({ model: "sonnet" });
    assert.deepEqual(
      views.map(({ model }) => model.split("-")[1]),
      ["large", "sonnet"],
    );
  });
});

describe("Claude Code with only one model allowed", () => {
  const { script, test } = withSettings({ availableModels: ["haiku"] });

  test("another fails and says so, with no request", async ({ stream, views }) => {
    const { code, message } = (await stream({ model: "sonnet" })).reason.failure;
    assert.deepEqual([code, views.length], ["UNKNOWN_MODEL", 0]);
    assert.match(message, /in place of "sonnet".*availableModels/);
    return { exact: false };
  });

  test("the allowed one runs", async ({ stream, views }) => {
    await stream({ model: "haiku" });
    assert.match(views[0].model, /haiku/);
  });

  test("an answer from a model of another family fails, and names both", async ({ stream }) => {
    script({ text: "From another model.", model: "claude-opus-5-6" });
    const { reason, text } = await stream({ model: "haiku" });
    assert.deepEqual([reason.failure?.code, text], ["PROVIDER", ""]);
    assert.match(reason.failure.message, /opus.* in place of .*haiku/);
  });
});

describe("Claude Code with an effort, retries and timers in its settings", () => {
  const timers = [
    "API_TIMEOUT_MS",
    "CLAUDE_STREAM_IDLE_TIMEOUT_MS",
    "CLAUDE_STREAM_FIRST_BYTE_TIMEOUT_MS",
  ];
  const { script, test } = withSettings({
    modelSettings: { [claudeCode.defaultModel]: { effortLevel: "low" } },
    showThinkingSummaries: false,
    env: {
      CLAUDE_CODE_MAX_OUTPUT_TOKENS: "5000",
      CLAUDE_CODE_MAX_RETRIES: "5",
      CLAUDE_CODE_RETRY_WATCHDOG: "1",
      CLAUDE_ENABLE_STREAM_WATCHDOG: "1",
      ...Object.fromEntries(timers.map((name) => [name, `${TIMER_MS}`])),
    },
  });

  test("effort, output limit and summaries fill what the request leaves open", async ({
    stream,
    views,
  }) => {
    await stream();
    await stream({ reasoningEffort: "high", maxTokens: 7000 });
    assert.deepEqual(
      views.map(({ effort, maxTokens, body }) => [
        effort,
        maxTokens,
        body.thinking.display === "summarized",
      ]),
      [
        ["low", 5000, false],
        ["high", 7000, false],
      ],
    );
  });

  test("a used-up plan is QUOTA at once", async ({ stream, views }) => {
    script({ error: "quota" });
    assert.equal((await stream()).reason.failure.code, "QUOTA");
    assert.equal(views.length, 1);
  });

  test("a rate limit that lasts gets the vendor's delay, with no request of the CLI's own", async ({
    stream,
    views,
  }) => {
    const body = { type: "error", error: { type: "rate_limit_error", message: "Rate limited" } };
    const limited = { error: { status: 429, body, headers: { "retry-after": "42" } } };
    script(limited, limited);
    await stream();
    const { code, providerRetryAfterMs } = (await stream()).reason.failure;
    assert.deepEqual([code, views.length], ["RATE_LIMIT", 2]);
    // The CLI adds up to a quarter.
    assert.ok(providerRetryAfterMs >= 42_000 && providerRetryAfterMs <= 52_500);
  });

  test("no timer of the CLI's ends a silent model", async ({ stream }) => {
    script(() => sleep(10 * TIMER_MS, { text: "Late.", pause: () => sleep(10 * TIMER_MS) }));
    assert.equal((await stream()).text, "Late.");
  });
});
