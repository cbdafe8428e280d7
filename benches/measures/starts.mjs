// The first step of a conversation: with nothing running, and once the backend has been used.
import { user } from "../../tests/e2e/support/dsh.mjs";
import { REAL } from "../clis.mjs";
import { setUp, startHost } from "../host.mjs";
import { ms, race, settle, table, time, times } from "../measure.mjs";

const row = table(
  "First steps, to the first delta",
  "CLI",
  "Cold",
  "New conversation, beside its title",
  "Title alone",
  "Cold / new conversation",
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
  const { cold } = await race(
    {
      async cold() {
        const host = await startHost(home);
        return first(host).finally(host.close);
      },
    },
    { rounds: 5, warmUp: 1, pause: 2500 },
  );
  const host = await startHost(home);
  const used = await race(
    {
      both: async () => (await Promise.all([title(host), first(host)]))[1],
      title: () => title(host),
    },
    { rounds: 9, warmUp: 1, pause: 1000 },
  );
  row(name, ms(cold), ms(used.both), ms(used.title), times(cold / used.both));
  await host.close();
  await settle();
}
