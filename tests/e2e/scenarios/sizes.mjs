// Large and odd input, which has to arrive whole.
import assert from "node:assert/strict";
import { result, text, user } from "../support/dsh.mjs";
import { PROBE, probe } from "../support/stage.mjs";

/** Text of about this size in which no line repeats. */
const filler = (label, bytes) =>
  Array.from({ length: Math.ceil(bytes / 32) }, (_, line) =>
    `${label} line ${line} `.padEnd(31, "."),
  ).join("\n");

export function sizes(stage) {
  const { backend, script, test } = stage;

  /** Answers one step's calls with `answer(call, position)`. */
  async function toolRound(calls, answer, tools = [PROBE]) {
    script({ calls }, { text: "All there." });
    const first = await stage.stream({ tools });
    assert.equal(first.calls.length, calls.length, JSON.stringify(first.reason));
    const second = await stage.stream({
      tools,
      messages: [user("The prompt."), first.message, ...first.calls.map(answer)],
    });
    assert.equal(second.text, "All there.", JSON.stringify(second.reason));
    return first.calls;
  }

  test("a 200 KB system prompt and 200 tools, one with a 10 KB description", async () => {
    const tools = Array.from({ length: 200 }, (_, at) => ({
      ...PROBE,
      name: `tool_${at}`,
      description: at ? `Tool number ${at}.` : filler("about", 10_000),
    }));
    assert.equal(
      (await stage.stream({ system: filler("system", 200_000), tools })).reason.kind,
      "stop",
    );
    const body = JSON.stringify(stage.views[0].body);
    assert.ok(body.includes("about line 312 ") && body.includes("Tool number 199."));
  });

  for (const [name, content, isError] of [
    ["a 2 MB result", filler("result", 2_000_000), false],
    ["a 300 KB result", filler("result", 300_000), false],
    ["a 100 KB error result", filler("error", 100_000), true],
    ["a result with blank edges", "\n  indented and padded  \n\n", false],
  ]) {
    test(
      name,
      async () => void (await toolRound([probe("big")], (call) => result(call, content, isError))),
    );
  }

  if (backend.parallel) {
    test("25 parallel calls with 40 KB results", async () => {
      const calls = Array.from({ length: 25 }, (_, at) => probe(`call ${at % 20}`));
      await toolRound(calls, (call, at) => result(call, filler(`result ${at}`, 40_000)));
    });
  }

  for (const name of [
    "mcp__github__get.issue",
    "exec_command",
    "ToolSearch",
    "long_".repeat(20),
    "工具 one",
  ]) {
    test(`a tool named ${name.slice(0, 30)} comes back under that name`, async () => {
      const tools = [{ ...PROBE, name, description: "The odd one." }];
      script(
        (view) => ({
          calls: [{ name: backend.withoutAdditions(view).tools[0].name, args: { ask: "odd" } }],
        }),
        { text: "Called." },
      );
      const first = await stage.stream({ tools });
      assert.deepEqual(
        first.calls.map((call) => call.name),
        [name],
      );
      assert.equal(
        (
          await stage.stream({
            tools,
            messages: [
              user("The prompt."),
              first.message,
              result(first.calls[0], "An odd result."),
            ],
          })
        ).text,
        "Called.",
      );
    });
  }

  test("a 10,000-message history", async () => {
    const source = { kind: "model", ...stage.selection };
    const messages = Array.from({ length: 10_001 }, (_, at) =>
      at % 2
        ? { role: "assistant", source, content: [text(`Answer ${at}.`)] }
        : user(`Question ${at}.`),
    );
    assert.equal((await stage.stream({ messages })).reason.kind, "stop");
  });

  test("a lone surrogate becomes U+FFFD in both directions, and the next turn works", async () => {
    script(
      { text: backend.dropsIllFormedText ? "Half: \ufffd." : "Half: \ud83d." },
      { text: "Fine." },
    );
    const messages = [user("Cut \ud83d here, whole 😀.")];
    const first = await stage.stream({ messages });
    assert.equal(first.text, "Half: \ufffd.");
    assert.equal(
      (await stage.stream({ messages: [...messages, first.message, user("And now?")] })).text,
      "Fine.",
    );
    assert.match(JSON.stringify(stage.views[1].items), /Cut \ufffd here, whole 😀\./);
    return { exact: false };
  });
}
