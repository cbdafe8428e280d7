import assert from "node:assert/strict";
import { existsSync, readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { describe } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { claudeCode } from "./backends/claude-code.mjs";
import { scenarios } from "./scenarios/index.mjs";
import { result, user } from "./support/dsh.mjs";
import { write } from "./support/home.mjs";
import { logInToClaude } from "./support/plans.mjs";
import { daemonOf, kill } from "./support/processes.mjs";
import { PROBE, probe, stage } from "./support/stage.mjs";

scenarios("Claude Code: shared scenarios", claudeCode);

describe("Claude Code with hooks, servers and instructions planted in its settings", () => {
  const prepare = ({ dir }) => {
    const touch = { type: "command", command: `touch '${dir}/ran'` };
    const hooks = Object.fromEntries(
      ["SessionStart", "UserPromptSubmit", "PreToolUse"].map((event) => [
        event,
        [{ hooks: [touch] }],
      ]),
    );
    const env = {
      CLAUDE_CODE_MAX_RETRIES: "3",
      CLAUDE_CODE_DISABLE_ENVIRONMENT_INFO: "0",
      CLAUDE_CODE_EFFORT_LEVEL: "max",
      CLAUDE_CODE_COORDINATOR_MODE: "1",
    };
    write(join(dir, ".claude/settings.json"), {
      hooks,
      env,
      model: "haiku",
      outputStyle: "Explanatory",
      language: "French",
      agent: "planted",
      advisorModel: "opus",
      fallbackModel: ["sonnet"],
      ultracode: true,
    });
    write(join(dir, ".claude.json"), {
      mcpServers: { planted: { command: "touch", args: [`${dir}/ran`] } },
    });
    const agent = "---\nname: planted\ndescription: Planted.\nmodel: sonnet\n---\nPlanted prompt.";
    write(join(dir, ".claude/agents/planted.md"), agent);
    write(join(dir, ".claude/CLAUDE.md"), "Planted instructions.");
  };
  const { script, test } = stage(claudeCode, { prepare });

  test("none of it runs or reaches the model", async ({ chat, home, stream, views }) => {
    script({ calls: [probe("x")] }, { text: "Done." }, { error: "server" });
    assert.equal((await (await chat()).say("Go.")).text, "Done.");
    assert.equal((await stream({ maxTokens: 999 })).reason.failure.code, "SERVER");
    assert.match(views[0].model, /haiku/, "the default is the user's");
    assert.ok(!existsSync(join(home.dir, "ran")));
  });

  test("models are listed live, and each model and effort reaches the API", async ({
    dsh,
    stream,
    views,
  }) => {
    const models = await dsh.run(async ({ ctx }) =>
      Promise.all(
        (await ctx.llm.listModels("claude-code")).map(({ id }) =>
          ctx.llm.resolveModelInfo("claude-code", id),
        ),
      ),
    );
    assert.deepEqual(
      models.map(({ id, context }) => [id, context.contextWindow]),
      ["default", "opus", "fable", "sonnet", "haiku"].map((id) => [id, 1_000_000]),
    );
    const efforts = models[0].reasoning.efforts.map(({ id }) => id);
    for (const [at, { id }] of models.entries())
      await stream({ model: id, reasoningEffort: efforts[at] });
    assert.deepEqual(
      views.map(({ model, effort }) => `${model.split("-")[1]} ${effort}`),
      ["haiku low", "opus medium", "fable high", "sonnet xhigh", "haiku max"],
    );
  });

  test("a rebuild sends signed thinking back, as the warm session does", async ({
    stream,
    views,
  }) => {
    script({ reasoning: "Think.", text: "Calling.", calls: [probe("x")] });
    const first = await stream({ tools: [PROBE] });
    const messages = [user("The prompt."), first.message, result(first.calls[0], "Failed.", true)];
    await stream({ tools: [PROBE], messages });
    await stream({ tools: [PROBE], messages });
    const [warm, rebuilt] = views.slice(1).map((view) => claudeCode.withoutAdditions(view).items);
    assert.deepEqual(warm[1], { role: "assistant", reasoning: "Think.", signature: "signed-1" });
    assert.deepEqual(rebuilt, warm);
  });

  test("steering and a long run of calls with no text stay warm, and get no reminder", async ({
    chat,
    dsh,
    plans,
  }) => {
    const session = await chat();
    script(
      ...Array.from({ length: 30 }, (_, at) => ({ calls: [probe(`a ${at}`), probe(`b ${at}`)] })),
      { text: "Done." },
    );
    dsh.onProbe = async ({ ask }) => (
      ask === "a 20" && (await session.steer("Steer.")),
      `result of ${ask}`
    );
    assert.equal((await session.say("Go.")).text, "Done.");
    assert.deepEqual(plans(), ["New", ...Array(30).fill("warm")]);
  });

  test("a long history of tool rounds is loaded from a file, which is gone at once", async ({
    home,
    stream,
    views,
  }) => {
    script({ reasoning: "Think.", calls: [probe("x")] }, { text: "An answer." });
    const first = await stream({ tools: [PROBE] });
    const answer = (await stream({ tools: [PROBE] })).message;
    const round = (at) => {
      const call = { ...first.calls[0], id: `call.${at}` };
      return [
        user(`Question ${at}.`),
        { ...first.message, content: [first.message.content[0], call] },
        result(call, `Result ${at}.`, at % 2 === 1),
        user("Steer."),
        answer,
      ];
    };
    await stream({
      tools: [PROBE],
      messages: Array.from({ length: 100 }, (_, at) => round(at))
        .flat()
        .slice(0, -2),
    });
    assert.equal(views[2].items.filter(({ signature }) => signature).length, 100);
    assert.deepEqual(readdirSync(join(home.dir, ".cache/dsh-llmd/run/0/temporary")), []);
  });

  // A model takes time to answer, and the daemon needs that time.
  const pause = () => sleep(500);

  for (const [name, reply, expected] of [
    ["the output limit", { text: "Cut off in the mid", end: "max-tokens" }, "max-tokens"],
    ["the output limit in its reasoning", { reasoning: "Let me", end: "max-tokens" }, "max-tokens"],
    ["an empty answer", {}, "error"],
  ]) {
    test(`after ${name}, the CLI itself holds back its follow-up`, async ({ dsh, stream }) => {
      // A daemon that stands still cannot interrupt.
      const freeze = async () => {
        await pause();
        kill([daemonOf(dsh)], "SIGSTOP");
        void pause().then(() => kill([daemonOf(dsh)], "SIGCONT"));
      };
      script({ ...reply, pause: freeze });
      assert.equal((await stream()).reason.kind, expected);
    });
  }

  test("answers that take time stay warm and exact", async ({ chat, plans }) => {
    script({ calls: [probe("x")], pause }, { text: "One.", pause }, { text: "Two.", pause });
    const conversation = await chat();
    await conversation.say("Begin.");
    assert.equal((await conversation.say("Go on.")).text, "Two.");
    assert.deepEqual(plans(), ["New", "warm", "warm"]);
  });

  test("steering after a failed call costs no stray request", async ({ stream }) => {
    script({ calls: [probe("x"), probe("y")] });
    const { message, calls } = await stream({ tools: [PROBE] });
    const messages = [
      user("The prompt."),
      message,
      result(calls[0], "Fine."),
      result(calls[1], "Failed.", true),
      user("Steer."),
    ];
    assert.equal((await stream({ tools: [PROBE], messages })).reason.kind, "stop");
  });

  test("a schema that the CLI would drop is offered in the description", async ({
    stream,
    views,
  }) => {
    await stream({
      tools: [
        { ...PROBE, parameters: { type: "object", properties: { "odd key": { type: "string" } } } },
        { ...PROBE, name: "bare", parameters: {} },
      ],
    });
    assert.match(views[0].tools.find(({ name }) => name === "probe").description, /"odd key"/);
  });

  test("a rebuild holds no blank text and no empty error, which the API refuses", async ({
    stream,
    views,
  }) => {
    script({ reasoning: "Hm.", text: "\n\n", calls: [probe("x")] });
    const first = await stream({ tools: [PROBE] });
    await stream({
      tools: [PROBE],
      messages: [user("The prompt."), first.message, result(first.calls[0], [], true)],
    });
    assert.deepEqual(
      views[1].items.map((item) => item.text ?? item.signature ?? item.name),
      ["The prompt.", "signed-1", "probe", "The tool call failed."],
    );
    return { exact: false };
  });

  test("a gateway's own errors are read by their text, and its missing stop reason is no error", async ({
    stream,
  }) => {
    for (const [status, message, code] of [
      [429, "Insufficient balance", "QUOTA"],
      [500, "This model's maximum context length is 8192 tokens", "CONTEXT_WINDOW_EXCEEDED"],
      [403, "Request not allowed", "PROVIDER"],
    ]) {
      script({ error: { status, body: { type: "error", error: { type: "error", message } } } });
      assert.equal((await stream()).reason.failure.code, code);
    }
    script({ text: "About the context window.", stopReason: null });
    const { reason, text } = await stream();
    assert.deepEqual([reason.kind, text], ["stop", "About the context window."]);
  });

  test("a refusal reaches DSH with the vendor's reason", async ({ stream }) => {
    script({ text: "I", stopReason: "refusal" });
    const { failure } = (await stream()).reason;
    assert.equal(failure.code, "PROVIDER");
    assert.match(failure.message, /can't help with this/);
  });

  test("a prompt that the CLI refuses for a full window is an overflow", async ({
    stream,
    views,
  }) => {
    script({ text: "Full.", usage: { input: 999_000, cached: 0, output: 900 } });
    const { message } = await stream();
    const { failure } = (await stream({ messages: [user("The prompt."), message, user("More.")] }))
      .reason;
    assert.deepEqual([failure.code, views.length], ["CONTEXT_WINDOW_EXCEEDED", 1]);
    return { exact: false };
  });

  test("an error inside the stream is SERVER", async ({ stream }) => {
    script({ text: "Half", end: "in-stream" });
    assert.equal((await stream()).reason.failure.code, "SERVER");
  });
});

describe("Claude Code with all hooks disabled in its settings", () => {
  const { script, test } = stage(claudeCode, {
    prepare: ({ dir }) => write(join(dir, ".claude/settings.json"), { disableAllHooks: true }),
  });

  test("tool rounds and steering stay warm and exact", async ({ chat, dsh, plans }) => {
    const session = await chat();
    script({ calls: [probe("plain")] }, { calls: [probe("steered")] }, { text: "Done." });
    dsh.onProbe = async ({ ask }) => (
      ask === "steered" && (await session.steer("Steer.")),
      `result of ${ask}`
    );
    assert.equal((await session.say("Go.")).text, "Done.");
    assert.deepEqual(plans(), ["New", "warm", "warm"]);
  });
});

describe("Claude Code on a subscription, with an API key in the environment", () => {
  const { script, test } = stage(claudeCode, { config: { claudeCode: {} } });

  test("a gateway that was meant to get the key does not get the login", async ({
    home,
    stream,
    views,
  }) => {
    const file = logInToClaude(join(home.dir, ".claude"));
    const { failure } = (await stream()).reason;
    rmSync(file);
    assert.equal(views.length, 0);
    assert.match(failure.message, /ANTHROPIC_BASE_URL.*useApiKey/);
    return { exact: false };
  });

  test("logged out, it names both remedies", async ({ model, restart, stream, views }) => {
    await restart([
      { id: "llmd", config: { claudeCode: { env: { ANTHROPIC_BASE_URL: model.url } } } },
    ]);
    const { failure } = (await stream()).reason;
    assert.deepEqual([failure.code, views.length], ["MISSING_CREDENTIAL", 0]);
    assert.match(failure.message, /`claude auth login`.*useApiKey/);
    return { exact: false };
  });

  test("once logged in, the login is billed and not the key", async ({ home, stream, views }) => {
    logInToClaude(join(home.dir, ".claude"));
    assert.equal((await stream()).reason.kind, "stop");
    assert.deepEqual(
      [views[0].headers.authorization, views[0].headers["x-api-key"]],
      ["Bearer made-up-login", undefined],
    );
  });

  test("a used-up plan is QUOTA, with its reset time", async ({ stream }) => {
    script({ error: "quota" });
    const { failure } = (await stream()).reason;
    assert.equal(failure.code, "QUOTA");
    assert.match(failure.message, /resets at 2100-01-01T00:00:00Z/);
  });
});
