// Our own cost for each step and each delta, on fake CLIs that take next to no time.
import { startDirect } from "../clis.mjs";
import { CALL, fakeCli, history, setUp, startHost } from "../host.mjs";
import { ms, race, table, time, times, unit } from "../measure.mjs";
import { PLUGINS } from "../peers/plugins.mjs";

const SIZES = [20, 200, 2000];

/** An adapter that answers from memory, which leaves DSH's own share. */
const nothing = {
  inject: ["llm"],
  apply: (ctx) =>
    void ctx.llm.registerAdapter([fakeCli.route], {
      providerInfo: (id) => ({ id, name: id }),
      providerRetryPolicy() {},
      resolveModel: (provider, id) => ({ provider, id, name: id }),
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

/** A whole tool step: one result in, the next call out. Each of 20 conversations takes 10 steps, so none grows far. */
async function toolStep(begin) {
  let chat;
  const { step } = await race(
    {
      async step(round) {
        if (round % 10 === 0) {
          await chat?.close();
          chat = await begin();
          await chat.say(`${CALL}start`);
          await chat.result(`${CALL}again`);
        }
        return time(() => chat.result(`${CALL}again`));
      },
    },
    { rounds: 100, warmUp: 20, pause: 2 },
  );
  await chat.close();
  return step;
}

async function bySize(home, options) {
  const host = await startHost(home, options);
  const took = [];
  for (const size of SIZES)
    took.push(await toolStep(() => host.chat({ messages: history(size, home.backend) })));
  await host.close();
  return took;
}

/** This process's CPU time for each delta, in microseconds. */
async function perDelta(home, options, count = 100_000) {
  const host = await startHost(home, options);
  const { cpu } = await race(
    {
      async cpu() {
        const [chat, before] = [host.chat(), process.cpuUsage()];
        let characters = 0;
        await chat.say(`#deltas=${count} `, (text) => (characters += text.length));
        if (characters < count) throw new Error("deltas were lost");
        const { user, system } = process.cpuUsage(before);
        return (user + system) / count;
      },
    },
    { rounds: 5, warmUp: 1, pause: 100 },
  );
  await host.close();
  return cpu;
}

const home = await setUp(fakeCli);
const step = table(
  "One tool step on a fake CLI, by messages of 2 KB in the history",
  "Through",
  ...SIZES,
  "Last / first",
);
const show = (name, took) => step(name, ...took.map(ms), times(took.at(-1) / took[0]));
show("DSH alone", await bySize(home, { plugin: nothing }));
const floor = await toolStep(() => startDirect("floors/claude-code", home));
show(
  "The Rust fake alone",
  SIZES.map(() => floor),
);
show("DSH, dsh-llmd and the Rust fake", await bySize(home));
const floods = [["dsh-llmd on the Rust fake", await perDelta(home)]];
for (const { name, fake, backend, load } of PLUGINS) {
  const home = await setUp(backend);
  const options = await load(home);
  const [ours, theirs] = [await bySize(home), await bySize(home, options)];
  show(`DSH, dsh-llmd and ${fake}`, ours);
  show(`DSH, ${name} and ${fake}`, theirs);
  step(`${name} / dsh-llmd`, ...theirs.map((took, at) => times(took / ours[at])), "");
  floods.push(
    [`dsh-llmd on ${fake}`, await perDelta(home)],
    [`${name} on ${fake}`, await perDelta(home, options)],
  );
}
const flood = table("A flood of 100,000 small deltas", "Through", "CPU of DSH's process, each");
for (const [name, cpu] of floods) flood(name, unit(" µs")(cpu));
