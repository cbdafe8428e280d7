// Our own cost for each step and each delta, on fake CLIs that take next to no time.
import { REAL, startDirect } from "../clis.mjs";
import { recordRecipe } from "../recipe.mjs";
import { CALL, fakeCli, history, setUp, startHost } from "../host.mjs";
import { ms, race, table, time, times, unit } from "../measure.mjs";
import { cpuTime, daemonPid } from "../memory.mjs";
import { SIZES, bySize, perDelta, toolStep } from "../steps.mjs";

const ROUNDS = 21;

/** An adapter that answers from memory, which leaves DSH's own share. */
const nothing = {
  inject: ["llm"],
  apply: (ctx) =>
    void ctx.llm.registerAdapter([fakeCli.route], {
      providerInfo: (id) => ({ id, name: id }),
      providerRetryPolicy() {},
      resolveModel: (provider, id) => ({ provider, id, name: id }),
      async prepareCall(provider, id) {
        return { model: this.resolveModel(provider, id), stream: this.stream };
      },
      async *stream() {
        yield {
          type: "block-end",
          index: 0,
          block: { type: "tool-call", id: "call", name: "probe", arguments: "{}" },
        };
        yield { type: "finish", reason: { kind: "tool-calls" } };
      },
    }),
};

const home = await setUp(fakeCli);
const recipe = await recordRecipe(home, "claude");
const step = table(
  "One tool step on a fake CLI, by messages of 2 KB in the history",
  "Through",
  ...SIZES,
  "Last / first",
);
const show = (name, took) => step(name, ...took.map(ms), times(took.at(-1) / took[0]));
show("DSH alone", await bySize(home, { plugin: nothing }));
const floor = await toolStep(() => startDirect("floors/claude-code", home, recipe));
show(
  "The Rust fake alone",
  SIZES.map(() => floor),
);
show("DSH, dsh-llmd and the Rust fake", await bySize(home));
const flood = table("A flood of 100,000 small deltas", "Through", "CPU of DSH's process, each");
flood("dsh-llmd on the Rust fake", unit(" µs")(await perDelta(home)));

const real = table(
  "A tool step on the real CLIs, by messages of 2 KB in the history",
  "CLI",
  "20",
  "1,000",
  "Daemon's CPU at 20",
  "At 1,000",
);
for (const { name, backend } of REAL) {
  const host = await startHost(await setUp(backend));
  const took = [];
  const cpu = [];
  for (const size of [20, 1000]) {
    const chat = host.chat({ messages: history(size, backend) });
    await chat.say(`${CALL}start`);
    const before = cpuTime(daemonPid());
    const again = () => time(() => chat.result(`${CALL}again`));
    took.push((await race({ again }, { rounds: ROUNDS, warmUp: 0, pause: 20 })).again);
    cpu.push((cpuTime(daemonPid()) - before) / ROUNDS);
  }
  real(name, ...took.map(ms), ...cpu.map(ms));
  await host.close();
}
