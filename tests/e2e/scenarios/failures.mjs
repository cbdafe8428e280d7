// What goes wrong upstream, and what models get wrong.
import assert from "node:assert/strict";
import { user } from "../support/dsh.mjs";
import { PROBE, probe } from "../support/stage.mjs";

const CODES = {
  auth: "MISSING_CREDENTIAL",
  "rate-limit": "RATE_LIMIT",
  "no-credit": "QUOTA",
  overflow: "CONTEXT_WINDOW_EXCEEDED",
  server: "SERVER",
  overloaded: "SERVER",
};

export function failures(stage) {
  const { backend, script, test } = stage;
  /** The outcome of a test in which the CLI may begin a request of its own, if its descriptor says so. */
  const allowing = (occasion) => ({ strays: backend.strays?.[occasion] ?? 0 });
  const ask = () => stage.stream({ messages: [user(stage.marked("The prompt."))] });

  for (const [error, code] of Object.entries({ ...CODES, ...backend.errors })) {
    test(`upstream "${error}" is ${code}, and no answer`, async () => {
      // A CLI may try once more before we can stop it, and has to meet the same failure.
      script({ error }, { error });
      const { reason, text } = await ask();
      assert.deepEqual(
        [reason.kind, reason.failure?.code, text],
        ["error", code, ""],
        reason.failure?.message,
      );
      return error === "no-model" ? allowing("noModel") : {};
    });
  }

  /** The failure for a vendor's error with this status and message. */
  async function refused(status, message, headers) {
    const body = { type: "error", error: { type: "error", message } };
    script({ error: { status, body, headers } }, { error: { status, body, headers } });
    const { reason } = await ask();
    assert.equal(reason.kind, "error");
    return reason.failure;
  }

  if (!backend.hidesErrorText) {
    test("a vendor's JSON error is shown as its message", async () => {
      const { code, message } = await refused(403, 'The "pantry" region is closed');
      assert.equal(code, "PROVIDER");
      assert.match(message, /The "pantry" region is closed/);
      assert.doesNotMatch(message, /[{}]/);
    });
  }

  if (!backend.hidesErrorText && !backend.hidesRateLimitText) {
    test("a limit that lifts in a month is QUOTA, and one of 1m45s has that delay", async () => {
      assert.equal((await refused(429, "Usage limit reached. Try again in 1 month")).code, "QUOTA");
      await stage.begin();
      const { code, providerRetryAfterMs } = await refused(429, "Slow down, try again in 1m45s");
      assert.deepEqual([code, providerRetryAfterMs], ["RATE_LIMIT", 105_000]);
    });

    test("a long request that needs extra credit is not retried", async () => {
      const words = "Extra usage is required for long context requests";
      assert.equal((await refused(429, words)).code, "PROVIDER");
    });
  }

  if (!backend.hidesStopReason) {
    test("an answer that the content filter stops is not retried, and says why", async () => {
      script({ text: "I", end: "filter" });
      const { end } = await (await stage.chat()).say(stage.marked("Say it."));
      assert.deepEqual([end.kind, stage.failures()], ["error", ["Provider"]]);
      assert.match(JSON.stringify(end), /content.(filter|rules)|refused|safeguards/);
    });
  }

  test("a deeply nested call fails no other conversation", async () => {
    const raw = `{"ask":${"[".repeat(126)}${"]".repeat(126)}}`;
    const arrived = Promise.withResolvers();
    const released = Promise.withResolvers();
    script(() => (arrived.resolve(), released.promise), { calls: [{ name: "probe", raw }] });
    const bystander = stage.stream({ sessionId: (await stage.chat()).id });
    await arrived.promise;
    const messages = [user(stage.marked("Nest it."))];
    const { calls, reason } = await stage.stream({ tools: [PROBE], messages });
    released.resolve({ text: "Unharmed." });
    assert.equal((await bystander).text, "Unharmed.");
    if (reason.kind === "error") assert.match(reason.failure.message, /nested more than/);
    // A fence that cannot be read becomes a call that DSH rejects.
    else if (backend.adaptReply) assert.equal(calls.length, 1);
    else assert.equal(calls[0].arguments, raw);
    return { exact: false };
  });

  test("a stream that breaks off is retried by DSH, and its text appears once", async () => {
    const reply = (view) =>
      JSON.stringify(view.items).includes("Half an answ")
        ? { end: "hang" }
        : { text: "The whole answer." };
    script({ text: "Half an answ", end: "cut" }, reply, reply);
    const { end, answers } = await (await stage.chat()).say(stage.marked("Answer this question."));
    assert.deepEqual(
      [end.kind, answers],
      ["completed", [[{ type: "text", text: "The whole answer." }]]],
    );
    await Promise.all(stage.views.map(({ closed }) => closed));
    return allowing("cutStream");
  });

  test("an empty answer is EMPTY_RESPONSE", async () => {
    script({});
    assert.equal((await ask()).reason.failure?.code, "EMPTY_RESPONSE");
    return allowing("emptyAnswer");
  });

  if (!backend.hidesStopReason) {
    test("the output limit ends the step, with no continuation", async () => {
      script(
        { text: "Cut off in the mid", end: "max-tokens" },
        { text: "A continuation.", end: "hang" },
      );
      const { reason, text } = await ask();
      assert.deepEqual([reason, text], [{ kind: "max-tokens" }, "Cut off in the mid"]);
      await Promise.all(stage.views.map(({ closed }) => closed));
      return allowing("outputLimit");
    });
  }

  for (const [mistake, occasion, call] of [
    ["an unknown tool", "unknownTool", { name: "no_such_tool", args: { ask: "x" } }],
    ["unparsable arguments", "badArguments", { name: "probe", raw: '{"ask": oops' }],
  ]) {
    test(`${mistake} gets DSH's own error result`, async () => {
      const isFromDsh = (view) =>
        /Error: (unknown tool|invalid arguments)/.test(JSON.stringify(view.items));
      const reply = (view) =>
        isFromDsh(view) ? { text: "Corrected." } : { text: "The CLI went on alone.", end: "hang" };
      script({ calls: [call] }, reply, reply);
      const { text, results } = await (await stage.chat()).say(stage.marked("Make a mistake."));
      assert.deepEqual([text, results.map(({ isError }) => isError)], ["Corrected.", [true]]);
      await Promise.all(stage.views.map(({ closed }) => closed));
      return allowing(occasion);
    });
  }

  test("a call id that the model repeats is replaced", async () => {
    const again = { calls: [{ ...probe("again"), id: "call_same" }] };
    script(again, again, { text: "Done." });
    const { text, results } = await (await stage.chat()).say("Call it twice.");
    assert.deepEqual(
      [text, new Set(results.map(({ toolCallId }) => toolCallId)).size],
      ["Done.", 2],
    );
  });

  test(`a temperature is ${backend.temperature ? "passed on" : "ignored"}`, async () => {
    const { reason } = await stage.stream({ temperature: 0.25 });
    assert.deepEqual(reason, { kind: "stop" });
    assert.equal(stage.views[0].temperature === 0.25, backend.temperature === true);
  });
}
