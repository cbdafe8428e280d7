// Histories that DSH keeps and a vendor would refuse as they are.
import assert from "node:assert/strict";
import { Dialogue, call, foreign, thought } from "../support/dialogue.mjs";
import { result, text, user } from "../support/dsh.mjs";
import { png } from "../support/png.mjs";
import { probe } from "../support/stage.mjs";

const ONE = call("call_one", "the first question");
const TWO = call("call_two", "the second question");
const PROMPT = user("The prompt.");
const NEXT = user("The next prompt.");

const HISTORIES = {
  "blank text": [
    user([text(""), text("The prompt."), text(" \n")]),
    foreign(text("\n\n"), ONE),
    result(ONE, [text(""), text("The first result.")]),
    foreign(text(" ")),
    user(" "),
    foreign(),
    NEXT,
  ],
  "only a blank prompt": [user(" ")],
  "empty results": [PROMPT, foreign(ONE, TWO), result(ONE, [], true), result(TWO, "")],
  "a call without a result": [PROMPT, foreign(ONE, TWO), result(TWO, "The second result."), NEXT],
  "a result without a call": [
    result(ONE, "The first result."),
    PROMPT,
    foreign(text("An answer.")),
    result(TWO, "The second result."),
  ],
  "results that are late, reversed and doubled": [
    PROMPT,
    foreign(ONE, TWO),
    NEXT,
    result(TWO, "The second result."),
    result(ONE, "The first result."),
    result(ONE, "The first result again."),
  ],
  "the assistant's message last": [PROMPT, foreign(text("An answer that was"))],
  "a call last": [PROMPT, foreign(ONE)],
  "the assistant's message first, and two in a row": [
    foreign(text("A greeting.")),
    PROMPT,
    foreign(text("The first answer.")),
    foreign(text("The second answer.")),
    NEXT,
  ],
  "another provider's reasoning": [
    PROMPT,
    foreign(thought("A first thought."), ONE),
    result(ONE, "The first result."),
    foreign(thought("Nothing but a thought.")),
    NEXT,
    foreign(TWO, thought("A last thought.")),
    result(TWO, "The second result."),
  ],
};

export function histories(stage) {
  const { backend, script, test } = stage;

  for (const [kind, messages] of Object.entries(HISTORIES)) {
    test(`a history with ${kind} is taken whole, and goes on`, async () => {
      const dialogue = new Dialogue(stage, messages);
      dialogue.answer(await dialogue.step({ calls: [probe("a new question")] }));
      await dialogue.step({ text: "All seen." });
      return { exact: false };
    });
  }

  test("blank text beside a call, and empty, blank and failed results, warm and rebuilt", async () => {
    const dialogue = new Dialogue(stage);
    const results = [
      [[], true],
      [" \n", true],
      ["", false],
      [[text(" "), text("Some words.")], false],
    ];
    if (backend.images) {
      const withText = await stage.dsh.image(png());
      const alone = await stage.dsh.image(png());
      results.push([[text("It failed like this."), withText], true], [[alone], true]);
    }
    for (const [at, [content, isError]] of results.entries()) {
      const { calls } = await dialogue.step({
        text: at === 2 ? "\n\n" : [],
        calls: [probe(`question ${at}`)],
      });
      dialogue.add(result(calls[0], content, isError));
    }
    await dialogue.step({ text: "All seen." });
    await dialogue.stepRebuilt();
    return { exact: false };
  });

  if (backend.images) {
    test("a result that is only an image arrives, warm and rebuilt", async () => {
      const dialogue = new Dialogue(stage);
      const { calls } = await dialogue.step({ calls: [probe("a screenshot")] });
      dialogue.add(result(calls[0], [await stage.dsh.image(png())]));
      await dialogue.step({ text: "Seen." });
      await dialogue.stepRebuilt();
    });
  }

  if (backend.images && backend.history === "structured") {
    test("an image that the vendor refuses for a reason of its own does not stop the conversation", async () => {
      const body = { error: { type: "invalid_request_error", message: "Invalid request data" } };
      const reply = ({ items }) =>
        items.some(({ image }) => image)
          ? { error: { status: 400, body } }
          : { text: "Recovered." };
      script({ text: "Seen." }, ...Array(8).fill(reply));
      const chat = await stage.chat();
      await chat.say([text("Look at this."), await stage.dsh.image(png())]);
      const { end, text: answer } = await chat.say("And now?");
      assert.deepEqual([end, answer], [{ kind: "completed" }, "Recovered."]);
      assert.match(stage.views.at(-1).raw, /Look at this\..*Seen\..*And now\?/s);
      return { exact: false };
    });
  }
}
