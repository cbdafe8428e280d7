// Call ids that a vendor would refuse, from other providers and from the model itself.
import assert from "node:assert/strict";
import { Dialogue, call, foreign } from "../support/dialogue.mjs";
import { result, user } from "../support/dsh.mjs";
import { AWKWARD_IDS, LONG_ID } from "../support/samples.mjs";
import { probe } from "../support/stage.mjs";

export function callIds(stage) {
  const { backend, test } = stage;
  const idsOf = (view) => view.items.flatMap(({ call }) => call ?? []);

  for (const [kind, rounds] of Object.entries(AWKWARD_IDS)) {
    test(`call ids of another provider that are ${kind}`, async () => {
      const dialogue = new Dialogue(stage);
      for (const [round, ids] of rounds.entries()) {
        const calls = ids.map((id, at) => call(id, `question ${round}.${at}`));
        dialogue.add(foreign(...calls));
        dialogue.answer({ calls });
      }
      await dialogue.step({ text: "All seen." });
    });
  }

  // A model that writes its calls as text gives them no ids.
  if (!backend.adaptReply) {
    test("call ids of the model's own that are repeated, odd or long, warm and rebuilt", async () => {
      const dialogue = new Dialogue(stage);
      const ids = ["call_same", "call_same", "look:0", "look:0", LONG_ID];
      for (const [at, id] of ids.entries())
        dialogue.answer(await dialogue.step({ calls: [{ ...probe(`question ${at}`), id }] }));
      await dialogue.step({ text: "All seen." });
      await dialogue.stepRebuilt();
    });
  }

  if (backend.history === "structured" && backend.api !== "gemini") {
    test("call ids that the vendor takes go back unchanged, warm and rebuilt", async () => {
      const earlier = call("toolu_01Earlier", "the first question");
      const dialogue = new Dialogue(stage, [
        user("The prompt."),
        foreign(earlier),
        result(earlier, "The first result."),
      ]);
      const first = await dialogue.step({ calls: [probe("the second"), probe("the third")] });
      const ids = [earlier, ...first.view.answer].map(({ id }) => id);
      dialogue.answer(first);
      assert.deepEqual(idsOf((await dialogue.step({ text: "All seen." })).view), ids);
      assert.deepEqual(idsOf((await dialogue.stepRebuilt()).view), ids);
      if (backend.warm === "always") assert.equal(stage.plans()[1], "warm");
    });
  }
}
