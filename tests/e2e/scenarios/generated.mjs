// Any history that DSH can produce is taken with all its content, warm and rebuilt.
//
// HISTORY_SEED is the first seed and HISTORY_COUNT the number of conversations. Each is a test named by its seed.
import assert from "node:assert/strict";
import { Author } from "../support/author.mjs";
import { Dialogue } from "../support/dialogue.mjs";
import { blocksOf } from "../support/model.mjs";
import { Random } from "../support/random.mjs";

const FIRST_SEED = Number(process.env.HISTORY_SEED ?? 1);
const STEPS = 4;

/** Each step goes to one of `backends`, all of which the stage has to have set up. */
export function generated(stage, backends = [stage.backend], usualCount = 4) {
  const count = Number(process.env.HISTORY_COUNT ?? usualCount);
  async function converse(random) {
    const images = backends.every((backend) => backend.images) ? 4 : 0;
    const author = await Author.withImages(random, stage.dsh, images);
    const past = random.list(0, 5, () => author.foreignRound()).flat();
    const dialogue = new Dialogue(stage, [author.prompt(), ...past], author.tools());
    let backend;
    for (let steps = 0; steps < STEPS; steps++) {
      backend = random.pick(backends);
      const reply = author.reply(backend);
      const { calls } = await dialogue.step(reply, backend);
      assert.deepEqual(
        calls.map((call) => JSON.parse(call.arguments)),
        blocksOf(reply).flatMap(({ args }) => args ?? []),
      );
      dialogue.add(...author.results(calls));
      if (calls.length === 0 || random.oneIn(4)) dialogue.add(author.prompt());
      if (random.oneIn(5)) dialogue.add(...author.foreignRound());
    }
    await dialogue.step({ text: "The last answer." }, backend);
    await dialogue.stepRebuilt(backend);
    return { exact: false };
  }

  for (let seed = FIRST_SEED; seed < FIRST_SEED + count; seed++)
    stage.test(`generated conversation ${seed}`, () => converse(new Random(seed)));
}
