// Reasoning, which vendors sign and take back only as they gave it.
import assert from "node:assert/strict";
import { Dialogue } from "../support/dialogue.mjs";
import { probe } from "../support/stage.mjs";

const kindOf = ({ reasoning, name }) => (reasoning === undefined ? (name ?? "text") : "reasoning");

/** What has to come back of an answer: each block's kind and signature. */
const outline = (blocks) => blocks.map((block) => [kindOf(block), block.signature]);

export function reasoning(stage) {
  const { backend, script, test } = stage;
  if (backend.history !== "structured") return;
  const signs = backend.api !== "chat-completions";

  const answers = {
    "thinking, call, thinking, call": [
      { reasoning: "The first thought." },
      probe("the first question"),
      { reasoning: "The second thought." },
      probe("the second question"),
    ],
    "thinking, thinking, text, thinking, call": [
      { reasoning: "The first thought." },
      { reasoning: "The second thought." },
      { text: "Some words between." },
      { reasoning: "The third thought." },
      probe("the only question"),
    ],
    "hidden thinking, empty thinking, call": [
      { reasoning: "", redacted: true },
      { reasoning: "" },
      probe("the only question"),
    ],
  };
  for (const [order, blocks] of Object.entries(answers)) {
    test(`an answer of ${order} goes back as it came, warm and rebuilt`, async () => {
      const dialogue = new Dialogue(stage);
      const first = await dialogue.step({ blocks });
      const thoughts = first.message.content.filter(({ type }) => type === "reasoning");
      assert.equal(
        thoughts.map(({ text }) => text.trim().replaceAll("\n", "")).join(""),
        blocks.map(({ reasoning }) => reasoning).join(""),
      );
      dialogue.answer(first);
      // Chat Completions has one field for all of an answer's reasoning, and Gemini signs calls instead.
      const counts = ["anthropic", "responses"].includes(backend.api)
        ? () => true
        : ({ name }) => name;
      const warm = await dialogue.step({ text: "Done." });
      const rebuilt = await dialogue.stepRebuilt();
      for (const { view } of backend.rebuildDropsReasoning ? [warm] : [warm, rebuilt]) {
        // The Responses API lets a result follow its call at once.
        const untilResult = view.items.slice(
          0,
          view.items.findLastIndex(({ result }) => result),
        );
        const answer = untilResult.filter(({ role }) => role === "assistant");
        assert.deepEqual(outline(answer.filter(counts)), outline(first.view.answer.filter(counts)));
      }
    });
  }

  test("an answer that ran out of room while thinking does not stop the next turn", async () => {
    const reply = (view) =>
      view.raw.includes("Be brief, then") ? { text: "Briefly." } : { end: "hang" };
    script({ reasoning: "A very long thought.", end: "max-tokens" }, reply, reply);
    const chat = await stage.chat();
    await chat.say(stage.marked("Think hard."));
    const { end, text } = await chat.say("Be brief, then.");
    assert.deepEqual([end, text], [{ kind: "completed" }, "Briefly."]);
    return { exact: false };
  });

  for (const wording of signs ? ["usual", "other", "vague"] : []) {
    test(`reasoning of another account, refused in the ${wording} wording, is left out from then on`, async () => {
      script(
        { reasoning: "Under the old account.", calls: [probe("switch")] },
        { reasoning: "Under the new account.", text: "Recovered." },
        { text: "Still fine." },
      );
      stage.dsh.onProbe = () => {
        stage.model.changeAccount(wording);
        return "The account has changed.";
      };
      const chat = await stage.chat();
      const { end, text, results } = await chat.say("Start the work.");
      assert.deepEqual([end, text, results.length], [{ kind: "completed" }, "Recovered.", 1]);
      const refused = stage.model.refusals.length;
      assert.ok(refused > 0, "the stored reasoning was never sent");
      await chat.planMode();
      assert.equal((await chat.say("Go on.")).text, "Still fine.");
      if (!backend.hidesRefusedReasoning)
        assert.equal(stage.model.refusals.length, refused, "a rebuild sent it again");
      return { refusals: ["signature"] };
    });
  }
}
