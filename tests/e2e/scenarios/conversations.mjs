// What users do in DSH.
import assert from "node:assert/strict";
import { once } from "node:events";
import { join } from "node:path";
import { text, user } from "../support/dsh.mjs";
import { write } from "../support/home.mjs";
import { USAGE } from "../support/model.mjs";
import { png } from "../support/png.mjs";
import { probe } from "../support/stage.mjs";

const COMPLETED = { kind: "completed" };

export function conversations(stage) {
  const { backend, script, test } = stage;
  const callsOf = (answer) => answer.filter(({ type }) => type === "tool-call");
  /** Where a batch is served one call a step, the later steps reach no model. */
  const batch = backend.parallel ? (...calls) => calls : (first) => [first];

  test("a parallel tool round is one step", async () => {
    write(join(stage.home.project, "a.txt"), "content of the file a");
    const calls = batch(
      { name: "read", args: { file_path: "a.txt" } },
      probe("same"),
      probe("same"),
      { name: "read", args: { file_path: "none" } },
    );
    script({ reasoning: "Look first.", text: ["Read", "ing now."], calls }, { text: "Done." });
    let serial = 0;
    stage.dsh.onProbe = () => `probe answer number ${++serial}`;
    const { end, answers, text, results } = await (await stage.chat()).say("Read the files.");
    assert.deepEqual([end, text], [COMPLETED, "Done."]);
    assert.deepEqual(
      answers[0].slice(0, 2).map(({ type, text }) => [type, text.trim()]),
      [
        ["reasoning", "Look first."],
        ["text", "Reading now."],
      ],
    );
    assert.deepEqual(
      callsOf(answers[0]).map(({ name, arguments: args }) => ({ name, args: JSON.parse(args) })),
      calls,
    );
    assert.match(results[0].content[0].text, /content of the file a/);
    if (backend.warm !== "never") assert.deepEqual(stage.plans(), ["New", "warm"]);
  });

  test("three turns keep one session and an unchanged prefix", async () => {
    const chat = await stage.chat();
    for (const turn of [1, 2, 3]) {
      script(
        { calls: [probe(`turn ${turn}`)] },
        { reasoning: "Hm.", text: `The answer of turn ${turn}.` },
      );
      assert.equal(
        (await chat.say(`The question of turn ${turn}.`)).text,
        `The answer of turn ${turn}.`,
      );
    }
    const turnStart = { always: "warm", turn: "Stateless", never: "Stateless" }[backend.warm];
    const afterTool = backend.warm === "never" ? "Stateless" : "warm";
    assert.deepEqual(stage.plans(), ["New", afterTool, turnStart, afterTool, turnStart, afterTool]);
    for (const [at, { system, tools, items }] of stage.views.slice(0, -1).entries()) {
      if (backend.warm === "turn" && at % 2) continue;
      const next = stage.views[at + 1];
      assert.deepEqual(
        [next.system, next.tools, next.items.slice(0, items.length)],
        [system, tools, items],
      );
    }
  });

  test("steering during a tool reaches the model after the result", async () => {
    const chat = await stage.chat();
    script({ calls: [probe("slow")] }, { text: "Noted." });
    stage.dsh.onProbe = () => chat.steer("Use tabs, not spaces.").then(() => "the slow result");
    assert.equal((await chat.say("Start the work.")).text, "Noted.");
    assert.match(JSON.stringify(stage.views[1].items), /the slow result.*Use tabs, not spaces\./);
  });

  test("plan mode changes the system prompt between a call and its result", async () => {
    const chat = await stage.chat();
    script({ calls: [probe("plan")] }, { text: "A plan." });
    stage.dsh.onProbe = () => chat.planMode().then(() => "plan mode is on now");
    assert.equal((await chat.say("Think it over.")).text, "A plan.");
    const size = ({ system, items }) => JSON.stringify([system, items]).length;
    assert.ok(size(stage.views[1]) > size(stage.views[0]) + 1000);
    if (backend.warm !== "never") assert.deepEqual(stage.plans(), ["New", "SystemChanged"]);
  });

  test("an overflow is recovered by compaction", async () => {
    const chat = await stage.chat();
    script(
      { text: `Long ago: ${"words and more words. ".repeat(400)}` },
      { error: "overflow" },
      { text: "A short summary." },
      { text: "Recovered." },
    );
    await chat.say(`The first question. ${"Background. ".repeat(400)}`);
    const { end, text } = await chat.say("The second question.");
    assert.deepEqual([end, text], [COMPLETED, "Recovered."]);
    const last = JSON.stringify(stage.views.at(-1).items);
    assert.ok(last.includes("A short summary.") && !last.includes("Long ago"));
  });

  test("a subagent runs while its parent waits for a tool", async () => {
    const call = {
      name: "subagent",
      args: { description: "Count things", prompt: "Count the things, child." },
    };
    const reply = ({ items }) => {
      const seen = JSON.stringify(items);
      if (!seen.includes("Delegate the counting"))
        return seen.includes("result of child")
          ? { text: "There are seven things." }
          : { calls: [probe("child")] };
      if (seen.includes("seven things")) return { text: "The child says seven." };
      return { calls: [seen.includes("Count things") ? probe("parent") : call] };
    };
    script(...Array(5).fill(reply));
    const chat = await stage.chat();
    const childEnded = once(stage.dsh, "subagent-end");
    const parentWaits = Promise.withResolvers();
    stage.dsh.onProbe = async ({ ask }) => {
      if (ask === "parent") parentWaits.resolve();
      await (ask === "parent" ? childEnded : parentWaits.promise);
      return `result of ${ask}`;
    };
    assert.equal((await chat.say("Delegate the counting.")).text, "The child says seven.");
    if (backend.warm !== "never") {
      // DSH reports the child's end in a message after the parent's result.
      const last = backend.steeringRebuilds ? "Inexact" : "warm";
      assert.deepEqual(stage.plans().sort(), ["New", "New", "warm", "warm", last].sort());
    }
  });

  test("a title runs beside the first step of its session and leaves that warm", async () => {
    const chat = await stage.chat();
    const reply = (view) =>
      JSON.stringify(view.body).includes("Name this chat")
        ? { reasoning: "Hm.", text: "A title" }
        : { calls: [probe("main")] };
    script(reply, reply, { text: "Done." });
    const title = stage.stream({
      sessionId: chat.id,
      purpose: "session-title",
      maxTokens: 64,
      messages: [user("Name this chat.")],
    });
    stage.dsh.onProbe = () => title.then(() => "the title is there");
    assert.equal((await chat.say("The real question.")).text, "Done.");
    assert.equal((await title).text, "A title");
    assert.ok(
      stage.views.every(({ maxTokens }) => !(maxTokens <= 64)),
      "reasoning would use up 64 tokens",
    );
    if (backend.warm !== "never") assert.deepEqual(stage.plans().sort(), ["New", "Side", "warm"]);
  });

  test("an abort in mid-stream closes the request, and the next turn sees the partial text", async () => {
    const chat = await stage.chat();
    script({ text: "The first half of an answer", end: "hang" }, { text: "Going on." });
    const turn = chat.say("Tell a long story.");
    await once(stage.dsh, "delta");
    await chat.cancel();
    assert.equal((await turn).end.kind, "aborted");
    await stage.views[0].closed;
    assert.equal((await chat.say("Please continue.")).text, "Going on.");
    assert.match(JSON.stringify(stage.views[1].items), /The first half/);
  });

  if (backend.api === "responses")
    test("the cache key stays through tools, Stop, a rate limit and a server's error", async () => {
      const chat = await stage.chat();
      const stopped = { reasoning: "Let me think.", text: "The first half", end: "hang" };
      script({ calls: [probe("one")] }, stopped, { error: "server" }, { calls: [probe("two")] });
      script({ error: "rate-limit" }, { text: "Done." });
      const turn = chat.say("Begin.");
      await once(stage.dsh, "delta");
      await chat.cancel();
      await turn;
      assert.equal((await chat.say("Go on.")).text, "Done.");
      const keys = stage.views.map(({ body }) => body.prompt_cache_key);
      assert.deepEqual(keys, Array(6).fill(`${keys[0]}`), `${stage.plans()}`);
    });

  if (backend.api === "responses")
    test("the cache key is the same after plan mode as before it", async () => {
      const chat = await stage.chat();
      script({ reasoning: "First.", text: "One." }, { reasoning: "Second.", calls: [probe("x")] });
      await chat.say("Begin.");
      await chat.planMode();
      await chat.say("Make a plan.");
      await chat.planMode(false);
      await chat.say("Carry it out.");
      await chat.say("Go on.");
      const [before, , , ...after] = stage.views.map(({ body }) => body.prompt_cache_key);
      assert.deepEqual(after, [`${before}`, `${before}`]);
    });

  test("an abort in mid-tool costs no model request", async () => {
    const chat = await stage.chat();
    script({ calls: batch(probe("one"), probe("two")) }, { text: "Something else, then." });
    stage.dsh.onProbe = () => chat.cancel().then(() => new Promise(() => {}));
    assert.equal((await chat.say("Run the tools.")).end.kind, "aborted");
    assert.equal((await chat.say("Never mind those.")).text, "Something else, then.");
    const isKept = backend.warm === "always" && !backend.steeringRebuilds && !backend.stopRebuilds;
    if (backend.warm !== "never")
      assert.deepEqual(stage.plans(), ["New", isKept ? "warm" : "Aborted"]);
  });

  test("@file, /clear and $skill stay text", async () => {
    const secret = write(
      join(stage.home.dir, "..", `secret-${process.pid}.txt`),
      "THE SECRET CONTENT",
    );
    const chat = await stage.chat();
    for (const prompt of [
      `Look at @${secret} now`,
      "/clear",
      "!ls $skill ultrathink",
      "/compact",
    ]) {
      script({ text: `Seen ${prompt.length} characters.` });
      assert.equal((await chat.say(prompt)).text, `Seen ${prompt.length} characters.`);
    }
    assert.doesNotMatch(JSON.stringify(stage.views.map(({ body }) => body)), /THE SECRET CONTENT/);
  });

  if (backend.images) {
    test("images arrive in prompts and in results, also after a rebuild", async () => {
      const inPrompt = png();
      const inResult = png();
      write(join(stage.home.project, "picture.png"), inResult);
      script(
        { calls: [{ name: "read_image", args: { file_path: "picture.png" } }] },
        { text: "Two pictures." },
        { text: "Still two." },
      );
      const chat = await stage.chat();
      assert.equal(
        (await chat.say([text("Compare this one."), await stage.dsh.image(inPrompt)])).text,
        "Two pictures.",
      );
      await chat.planMode();
      assert.equal((await chat.say("How many now?")).text, "Still two.");
      for (const { items } of stage.views.slice(1)) {
        assert.deepEqual(
          items.flatMap(({ image }) => image ?? []),
          [inPrompt.toString("base64"), inResult.toString("base64")],
        );
      }
    });
  }

  test("effort and limit go out, usage comes back, and a stop sequence cuts the text", async () => {
    script({ text: "Counted." }, { text: ["one two EN", "D three"] });
    const { usage } = await stage.stream({ reasoningEffort: backend.effort, maxTokens: 4321 });
    assert.equal(stage.views[0].effort, backend.effort);
    if (backend.maxTokens) assert.equal(stage.views[0].maxTokens, 4321);
    const estimate = [Math.ceil("The system prompt.The prompt.".length / 4), 0, 2];
    assert.deepEqual(
      [usage.inputTokens, usage.cacheReadTokens, usage.outputTokens],
      backend.usage ? Object.values(USAGE) : estimate,
    );
    const { text, reason } = await stage.stream({ stop: ["END"] });
    assert.deepEqual([text, reason], ["one two ", { kind: "stop" }]);
  });

  test("a conversation resumes in a new DSH process", async () => {
    const chat = await stage.chat();
    script(
      { reasoning: "Ask first.", calls: [probe("before")] },
      { text: "Before the restart." },
      { text: "After the restart." },
    );
    await chat.say("Remember the number 41.");
    await stage.restart();
    stage.views.length = 0;
    assert.equal(
      (await (await stage.chat(chat.id)).say("Which number was it?")).text,
      "After the restart.",
    );
    assert.equal(stage.plans().at(-1), "Resumed");
    assert.match(
      JSON.stringify(stage.views[0].items),
      /number 41.*result of before.*Before the restart/,
    );
  });
}
