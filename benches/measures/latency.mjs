// Warm steps on the real CLIs, against the bare CLI and the vendors' SDKs.
import { REAL, startDirect } from "../clis.mjs";
import { CALL, setUp, startHost } from "../host.mjs";
import { ms, race, settle, table, time, times } from "../measure.mjs";
import { recordRecipe } from "../recipe.mjs";

const row = table(
  "Warm steps, to the first delta",
  "CLI",
  "Step",
  "Ours",
  "Floor",
  "Added",
  "Vendor's SDK, one process",
  "SDK / ours",
  "SDK, a process each turn",
  "SDK / ours",
);

const afterResult = (text) => async (chat) => {
  await chat.say(`${CALL}please`);
  await settle(30);
  return time((mark) => chat.result(text, mark));
};
const STEPS = {
  "Follow-up turn": (chat) => time((mark) => chat.say("The next question.", mark)),
  "After a tool result": afterResult("tool output"),
};
const OWN_STEPS = {
  Copilot: { "After a result that it masks": afterResult("tool output, password=hunter2") },
};

for (const { name, backend, program, floor, sdk } of REAL) {
  const home = await setUp(backend);
  const recipe = await recordRecipe(home, program);
  const host = await startHost(home);
  for (const [step, sample] of Object.entries({ ...STEPS, ...OWN_STEPS[name] })) {
    const chats = { ours: host.chat(), floor: await startDirect(floor, home, recipe) };
    for (const way of sdk && step === "Follow-up turn" ? ["start", "startEachTurn"] : []) {
      const chat = await startDirect(sdk, home, recipe, way);
      if (chat) chats[way] = chat;
    }
    for (const chat of Object.values(chats)) await chat.say("The first question.");
    await settle();
    // A process of an SDK can take seconds to exit, so those run every tenth round.
    const contenders = Object.entries(chats).map(([who, chat]) => [
      who,
      (round) => (who === "startEachTurn" && round % 10 ? undefined : sample(chat)),
    ]);
    const took = await race(Object.fromEntries(contenders), { rounds: 101, pause: 50 });
    row(
      name,
      step,
      ms(took.ours),
      ms(took.floor),
      ms(took.ours - took.floor),
      ms(took.start),
      times(took.start / took.ours),
      ms(took.startEachTurn),
      times(took.startEachTurn / took.ours),
    );
    for (const chat of Object.values(chats)) await chat.close();
  }
  await host.close();
}
