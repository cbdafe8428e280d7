// What a plugin costs at boot, for each step and for each delta.
import { CALL, history, startHost } from "./host.mjs";
import { runInside } from "./inside.mjs";
import { median, race, time } from "./measure.mjs";

export const SIZES = [20, 200, 2000];

/** A whole tool step: one result in, the next call out. Each of 20 conversations takes 10 steps, so none grows far. */
export async function toolStep(begin) {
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

export async function bySize(home, options) {
  const host = await startHost(home, options);
  const took = [];
  for (const size of SIZES)
    took.push(await toolStep(() => host.chat({ messages: history(size, home.backend) })));
  await host.close();
  return took;
}

/** This process's CPU time for each delta, in microseconds. */
export async function perDelta(home, options, count = 100_000) {
  const host = await startHost(home, options);
  const { cpu } = await race(
    {
      async cpu() {
        const chat = host.chat();
        const before = process.cpuUsage();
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

/** Milliseconds and MiB for loading a plugin in a fresh DSH that has its own packages loaded, as they are at boot. */
export async function atBoot(host, plugin = "./shim/index.js", config) {
  const source = `
    const [{ Context }, llm] = await Promise.all(['cordis', 'dsh-llm', 'schemastery', 'dsh-settings'].map((name) => import('@deepseek-ai/' + name)))
    await import('node:child_process')
    process.getBuiltinModule('v8').setFlagsFromString('--expose-gc')
    const gc = process.getBuiltinModule('vm').runInNewContext('gc')
    const ctx = new Context()
    for (const name of ['agents', 'sessions', 'subprocess']) ctx.provide(name, {})
    await ctx.plugin(llm.default)
    gc()
    const heap = process.memoryUsage().heapUsed
    const start = performance.now()
    await ctx.plugin(await import(${JSON.stringify(plugin)}), ${JSON.stringify(config)})
    const took = performance.now() - start
    gc()
    if (ctx.llm.listProviders().length === 0) throw new Error('the plugin registered no route')
    console.log(JSON.stringify([took, (process.memoryUsage().heapUsed - heap) / 2 ** 20]))`;
  const runs = [];
  for (let count = 0; count < 9; count++)
    runs.push(JSON.parse((await runInside(host, source)).stdout));
  return [0, 1].map((at) => median(runs.map((figures) => figures[at])));
}
