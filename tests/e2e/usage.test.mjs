// What users are told of their plans: by `dsh-llmd usage`, `doctor` and `/llmd`.
import assert from "node:assert/strict";
import { join } from "node:path";
import { describe } from "node:test";
import { claudeCode } from "./backends/claude-code.mjs";
import { codex } from "./backends/codex.mjs";
import { opencode1, opencode2 } from "./backends/opencode.mjs";
import { qoder, steer } from "./backends/qoder.mjs";
import { binary, run } from "./support/home.mjs";
import {
  bothOnPlans,
  claudeHeaders,
  claudeUsedUp,
  codexHeaders,
  codexUsagePage,
  codexUsedUp,
  inSeconds,
  logInToClaude,
} from "./support/plans.mjs";
import { stage } from "./support/stage.mjs";

const RESET = inSeconds(7500);

async function usageOf(home, route) {
  const { stdout } = await home.command("usage", "--json");
  return JSON.parse(stdout).find((plan) => plan.route === route);
}
const shares = ({ windows }) =>
  windows.map(({ name, usedPercent, resetsAt }) => [name, usedPercent, resetsAt]);
const slashCommand = (dsh, id) =>
  dsh.run(async ({ ctx, agents }, id) => {
    const { result } = await ctx
      .get("commands")
      .execute(agents.get(id).agent, "/llmd", [], new AbortController().signal);
    return result.text;
  }, id);

for (const [backend, headers, paidHeaders, usedUp] of [
  [
    claudeCode,
    claudeHeaders,
    claudeHeaders(100, RESET, { "overage-status": "allowed" }),
    claudeUsedUp,
  ],
  [codex, codexHeaders, codexHeaders(100, RESET, true), codexUsedUp],
]) {
  const { route } = backend;
  describe(`The plan of ${route}`, () => {
    const { script, test } = stage({ ...backend, setUp: bothOnPlans }, { configInProfile: true });

    test("is unknown until the CLI tells, and asking costs no model request", async ({
      home,
      views,
    }) => {
      const { windows, limit } = await usageOf(home, route);
      assert.deepEqual([windows, limit, views], [[], null, []]);
    });

    test("comes with an answer, and reaches `/llmd` and the commands", async ({
      chat,
      dsh,
      home,
    }) => {
      script({ text: "Yes.", headers: headers(96, RESET) });
      const conversation = await chat();
      await conversation.say("Well?");
      const text = await slashCommand(dsh, conversation.id);
      assert.match(text, /5 hours: 96% used, resets in 2h \d+m\n {2}7 days: 40% used/);
      assert.match(
        text,
        /Billed: .*Not installed: Copilot, OpenCode, Qoder.*28% of 140 input tokens came from the cache/s,
      );
      assert.deepEqual(shares(await usageOf(home, route)), [
        ["five_hour", 96, RESET],
        ["seven_day", 40, RESET + 86_400],
      ]);
    });

    test("has bars only on a terminal", async ({ home }) => {
      assert.match((await home.command("usage")).stdout, /^ {2}5 hours {2}96% used/m);
      const { stdout } = await run(
        "python3",
        ["-c", "import pty, sys; pty.spawn(sys.argv[1:])", binary, "usage"],
        { env: home.env },
      );
      assert.match(stdout, /█{19}.*░ {2}96% used/);
    });

    test("says when paid extra usage has begun, which is no limit", async ({ chat, home }) => {
      script({ text: "Paid.", headers: paidHeaders });
      assert.equal((await (await chat()).say("And now?")).text, "Paid.");
      const { paidExtra, limit } = await usageOf(home, route);
      assert.deepEqual([paidExtra, limit], [true, null]);
    });

    test("once used up, is QUOTA with its limit, and `doctor` warns until a step succeeds", async ({
      home,
      stream,
    }) => {
      script(usedUp(RESET), { text: "Again.", headers: headers(1, RESET) });
      const { code, limit } = (await stream()).reason.failure;
      assert.deepEqual([code, limit], ["QUOTA", { name: "five_hour", resetsAt: RESET }]);
      const { stdout } = await home.command("doctor");
      assert.match(stdout, /warn {2}Limit reached \(5 hours\)\. It lifts in 2h/);
      assert.doesNotMatch(stdout, /No problems found/);
      await stream();
      assert.doesNotMatch((await home.command("doctor")).stdout, /Limit reached/);
    });

    if (backend === claudeCode)
      test("is forgotten with the login", async ({ home }) => {
        logInToClaude(join(home.dir, ".claude"), "another-made-up-login");
        assert.deepEqual((await usageOf(home, route)).windows, []);
      });

    if (backend === codex)
      test("is asked for with the CLI's own call", async ({ home, model, views }) => {
        model.pages.usage = codexUsagePage(63, RESET);
        const usage = await usageOf(home, route);
        assert.deepEqual(
          [usage.plan, shares(usage)[0], views],
          ["plus", ["five_hour", 63, RESET], []],
        );
      });
  });
}

describe("The plan of qoder", () => {
  const { test } = stage(qoder, { configInProfile: true });

  test("has its credits, and says when bought ones are in use", async ({ home }) => {
    const quotas = { userQuota: { remaining: 0 }, addOnQuota: { remaining: 50 } };
    steer(home, {
      usage: {
        userType: "pro\u001b[31m",
        totalUsagePercentage: 91.5,
        expiresAt: RESET * 1000,
        ...quotas,
      },
    });
    const usage = await usageOf(home, "qoder");
    assert.deepEqual(
      [usage.plan, shares(usage), usage.paidExtra],
      ["pro", [["credits", 91.5, RESET]], true],
    );
  });
});

for (const [major, backend] of [
  [2, opencode2],
  [1, opencode1],
]) {
  describe(`The plan of OpenCode ${major}`, () => {
    stage(backend).test(
      "is unknown, and no error, without an account at OpenCode",
      async ({ home }) => {
        const { windows, error } = await usageOf(home, backend.route);
        assert.deepEqual([windows, error], [[], null]);
      },
    );
  });
}
