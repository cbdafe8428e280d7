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
  "Vendor's SDK",
  "SDK / ours",
);

const STEPS = {
  "Follow-up turn": (chat) => time((mark) => chat.say("The next question.", mark)),
  async "After a tool result"(chat) {
    await chat.say(`${CALL}please`);
    await settle(30);
    return time((mark) => chat.result("tool output", mark));
  },
};

for (const { name, backend, program, floor, sdk } of REAL) {
  const home = await setUp(backend);
  const recipe = await recordRecipe(home, program);
  const host = await startHost(home);
  for (const [step, sample] of Object.entries(STEPS)) {
    const chats = { ours: host.chat(), floor: await startDirect(floor, home, recipe) };
    if (sdk && step === "Follow-up turn") chats.sdk = await startDirect(sdk, home, recipe);
    for (const chat of Object.values(chats)) await chat.say("The first question.");
    await settle();
    // The process of Codex's SDK can take seconds to exit, so it runs every fifth round.
    const contenders = Object.entries(chats).map(([who, chat]) => [
      who,
      (round) => (who === "sdk" && program === "codex" && round % 5 ? undefined : sample(chat)),
    ]);
    const took = await race(Object.fromEntries(contenders), { rounds: 41, pause: 50 });
    row(
      name,
      step,
      ms(took.ours),
      ms(took.floor),
      ms(took.ours - took.floor),
      ms(took.sdk),
      times(took.sdk / took.ours),
    );
    for (const chat of Object.values(chats)) await chat.close();
  }
  await host.close();
}
