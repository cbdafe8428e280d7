// The first step of a conversation: with nothing running, after its model was picked, and once the backend has been used.
import { user } from "../../tests/e2e/support/dsh.mjs";
import { REAL } from "../clis.mjs";
import { setUp, startHost } from "../host.mjs";
import { ms, race, settle, table, time, times } from "../measure.mjs";

/** Longer than any CLI takes to start. */
const TYPING_MS = 8000;

const row = table(
  "First steps, to the first delta",
  "CLI",
  "Cold",
  "After picking the model",
  "New conversation on a running CLI",
  "Picked / new",
  "New, beside its title",
);

for (const { name, backend } of REAL) {
  const home = await setUp(backend);
  const first = (host, options) =>
    time((mark) => host.chat(options).say("The first question.", mark));
  const title = (host) =>
    first(host, {
      purpose: "session-title",
      system: "Name the chat.",
      tools: undefined,
      messages: [user("A chat.")],
    });
  // The warm-up round fills the model cache, as any earlier use would have.
  const { cold, picked } = await race(
    {
      async cold() {
        const host = await startHost(home);
        return first(host).finally(host.close);
      },
      async picked() {
        const host = await startHost(home);
        const data = { provider: backend.route, model: backend.model };
        host.ctx.emit("session/event", { id: "any" }, { type: "model/selection", data });
        await settle(TYPING_MS);
        return first(host).finally(host.close);
      },
    },
    { rounds: 5, warmUp: 1, pause: 1500 },
  );
  const host = await startHost(home);
  const used = await race(
    {
      both: async () => (await Promise.all([title(host), first(host)]))[1],
      alone: () => first(host),
    },
    { rounds: 9, warmUp: 1, pause: 1000 },
  );
  row(name, ms(cold), ms(picked), ms(used.alone), times(picked / used.alone), ms(used.both));
  await host.close();
  await settle();
}
