// Text and numbers pass unchanged, to the model and back.
import assert from "node:assert/strict";
import { Dialogue } from "../support/dialogue.mjs";
import { result, user } from "../support/dsh.mjs";
import { LOOKALIKES } from "../support/samples.mjs";
import { probe } from "../support/stage.mjs";

/** A parser that is one bit off changes the first two. */
const NUMBERS = [943.4820754716981, 2.2250738585072014e-308, 0.1, -1e-7, Number.MAX_SAFE_INTEGER];

export function numbers(stage) {
  stage.test("numbers keep their digits in arguments and schemas, warm and rebuilt", async () => {
    const values = { type: "array", items: { type: "number" } };
    const properties = {
      values,
      ratio: { type: "number", default: NUMBERS[0] },
      code: { type: "string" },
    };
    const tool = {
      name: "measure",
      description: "Measures.",
      parameters: { type: "object", properties },
    };
    const args = { values: NUMBERS, code: "007" };
    const dialogue = new Dialogue(stage, undefined, [tool]);
    const first = await dialogue.step({ calls: [{ name: tool.name, args }] });
    assert.ok(first.view.raw.includes(`${NUMBERS[0]}`), "the schema's default changed");
    assert.deepEqual(JSON.parse(first.calls[0].arguments), args);
    dialogue.answer(first);
    for (const { view } of [await dialogue.step({ text: "Done." }), await dialogue.stepRebuilt()]) {
      const history = JSON.stringify(view.items);
      for (const number of NUMBERS) assert.ok(history.includes(`${number}`), `${number} changed`);
    }
  });
}

export function lookalikes(stage) {
  for (const [kind, texts] of Object.entries(LOOKALIKES)) {
    stage.test(
      `text with ${kind} is unchanged in prompts, arguments, results and answers`,
      async () => {
        const dialogue = new Dialogue(stage, []);
        for (const text of texts) {
          dialogue.add(user(text));
          const { calls } = await dialogue.step({ calls: [probe(text)] });
          assert.deepEqual(JSON.parse(calls[0].arguments), { ask: text });
          dialogue.add(result(calls[0], text));
          assert.equal((await dialogue.step({ text })).text, text);
        }
        await dialogue.stepRebuilt();
      },
    );
  }
}
