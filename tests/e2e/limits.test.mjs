// At a limit: waiting for it to lift, and going on with another model. Also the tier that reaches it sooner.
import assert from "node:assert/strict";
import { once } from "node:events";
import { join } from "node:path";
import { describe } from "node:test";
import { claudeCode } from "./backends/claude-code.mjs";
import { codex } from "./backends/codex.mjs";
import { direct } from "./support/day.mjs";
import {
  bothOnPlans,
  claudeUsedUp,
  codexUsedUp,
  inSeconds,
  logInToClaude,
  logInToCodex,
} from "./support/plans.mjs";
import { probe, stage } from "./support/stage.mjs";

const LATER = inSeconds(7200);
const configure = (self, config, rows = []) =>
  self.restart([{ id: "llmd", config: { ...self.home.config, ...config } }, ...rows]);
const logged = (dsh, { id }, type) =>
  dsh.run(
    ({ agents }, id, type) =>
      agents
        .get(id)
        .agent.session.snapshotEvents()
        .filter((event) => event.type === type)
        .map(({ data }) => data),
    id,
    type,
  );
const answerers = async (dsh, chat) =>
  (await logged(dsh, chat, "assistant/message")).map(({ message }) => message.source.provider);

for (const [backend, usedUp] of [
  [claudeCode, claudeUsedUp],
  [codex, codexUsedUp],
]) {
  describe(`At a limit of ${backend.route}`, () => {
    const { script, test } = stage({ ...backend, setUp: bothOnPlans });

    test("one that lifts soon is waited for, in DSH's log, and the step goes on", async ({
      chat,
      dsh,
    }) => {
      let reset;
      script(
        () => usedUp((reset = inSeconds(2))),
        () => ({ text: Date.now() >= reset * 1000 ? "Lifted." : "Too early." }),
      );
      const conversation = await chat();
      assert.equal((await conversation.say("Go.")).text, "Lifted.");
      const [{ failure }] = await logged(dsh, conversation, "llm/retry");
      assert.match(failure.message, /The limit resets at/);
    });

    test("a later one ends the turn as QUOTA, with no fallback by default", async ({
      chat,
      views,
    }) => {
      script(usedUp(LATER));
      const { end } = await (await chat()).say("Go.");
      assert.deepEqual([end.error.code, views.length], ["QUOTA", 1]);
    });

    test("a job can wait for hours, and Stop ends that", async (self) => {
      await configure(self, { waitForResetMinutes: 300 });
      script(usedUp(LATER));
      const conversation = await self.chat();
      const turn = conversation.say("Go.");
      const [{ delayMs }] = await once(self.dsh, "retry");
      assert.ok(delayMs > 3_600_000);
      await conversation.cancel();
      assert.equal((await turn).end.kind, "aborted");
    });

    test("the fast tier is asked for only when it is chosen, and never for a title", async (self) => {
      const request = backend === codex ? {} : { model: "fable" };
      await self.stream(request);
      const section = backend === codex ? "codex" : "claudeCode";
      await configure(self, { [section]: { ...self.home.config[section], tier: "fast" } });
      self.session = undefined;
      await self.stream(request);
      await self.stream({ ...request, purpose: "session-title" });
      const tiers = self.views.map(({ body }) => body.speed ?? body.service_tier);
      assert.deepEqual(tiers, [undefined, backend === codex ? "priority" : "fast", undefined]);
      return { exact: false };
    });
  });
}

describe("With a fallback", () => {
  function setUp(where) {
    const usual = bothOnPlans(where);
    const [claudeHome, codexHome] = ["claude", "codex"].map((name) =>
      join(where.dir, `${name}-work`),
    );
    logInToClaude(claudeHome, "work-login");
    logInToCodex(codexHome, where.model, "work");
    const { claudeCode } = usual.config;
    const config = {
      claudeCode: { ...claudeCode, accounts: { work: { home: claudeHome, env: claudeCode.env } } },
      codex: { accounts: { work: { home: codexHome } } },
    };
    return { ...usual, config, env: direct("chat-completions").setUp().env };
  }
  const { script, test } = stage({ ...claudeCode, setUp });
  const apis = (views) => views.map(({ api }) => api);

  test("the same step ends on the first entry that works, and the conversation stays there", async (self) => {
    await configure(self, { fallback: ["nowhere/model", "qoder/default", "codex/default"] });
    script(
      { calls: [probe("x")] },
      claudeUsedUp(LATER),
      { calls: [probe("y")] },
      { text: "Done." },
    );
    const conversation = await self.dsh.chat({ ...self.selection, reasoningEffort: "xhigh" });
    assert.equal((await conversation.say("Go.")).text, "Done.");
    await conversation.say("More.");
    assert.deepEqual(await answerers(self.dsh, conversation), [
      "claude-code",
      "codex",
      "codex",
      "codex",
    ]);
    assert.match(JSON.stringify(self.views[2].items), /result of x/);
    assert.equal(self.views[2].effort, "xhigh");
    return { exact: false };
  });

  test("an entry can be any provider of DSH's, and gets no effort that it lacks", async (self) => {
    await configure(
      self,
      { fallback: ["direct/able"] },
      direct("chat-completions").rows(self.model),
    );
    script(claudeUsedUp(LATER), { text: "Directly." });
    const conversation = await self.dsh.chat({ ...self.selection, reasoningEffort: "xhigh" });
    assert.equal((await conversation.say("Go.")).text, "Directly.");
    assert.deepEqual(await answerers(self.dsh, conversation), ["direct"]);
    return { exact: false };
  });

  test("no second account of a CLI is used, and with none left the turn ends on its own limit", async (self) => {
    await configure(self, {
      fallback: ["claude-code-work/default", "codex/default", "codex-work/default"],
    });
    script(claudeUsedUp(LATER), codexUsedUp(LATER), claudeUsedUp(LATER));
    const conversation = await self.chat();
    assert.equal((await conversation.say("Go.")).end.error.code, "QUOTA");
    assert.deepEqual(apis(self.views), ["anthropic", "responses", "anthropic"]);
    assert.ok(self.views.every(({ headers }) => !JSON.stringify(headers).includes("work")));
    return { exact: false };
  });

  test("nor through a row that links to the usual account, or by way of another CLI", async (self) => {
    await configure(self, {
      fallback: ["agent-virtualization/local-claude-code", "codex/default", "claude-code/default"],
    });
    script(claudeUsedUp(LATER), { text: "On Codex." }, codexUsedUp(LATER));
    const conversation = await self.dsh.chat({ provider: "claude-code-work", model: "default" });
    assert.equal((await conversation.say("Go.")).text, "On Codex.");
    assert.equal((await conversation.say("More.")).end.error.code, "QUOTA");
    assert.deepEqual(apis(self.views), ["anthropic", "responses", "responses"]);
    return { exact: false };
  });

  test("another failure moves nothing", async (self) => {
    await configure(self, { fallback: ["codex/default"] });
    script({ error: { status: 403, body: { error: { message: "Not in your region." } } } });
    assert.equal((await (await self.chat()).say("Go.")).end.kind, "error");
    assert.ok(!apis(self.views).includes("responses"));
    return { exact: false };
  });

  test("a headless job says that it has moved", async ({ home }) => {
    script(claudeUsedUp(LATER), { text: "Moved." });
    const rows = [
      { id: "session-title-llm", disabled: true },
      { id: "llmd", config: { ...home.config, fallback: ["codex/default"] } },
    ];
    const { stdout, stderr } = await home.runTask("Go.", rows);
    assert.match(stdout, /Moved\./);
    assert.match(stderr, /claude-code\/default reached a limit\. Trying codex\/default\./);
    return { exact: false };
  });
});
