// Our own cost for each step and each delta, on fake CLIs that take next to no time.
import { startDirect } from "../clis.mjs";
import { recordRecipe } from "../recipe.mjs";
import { fakeCli, setUp } from "../host.mjs";
import { ms, table, times, unit } from "../measure.mjs";
import { SIZES, bySize, perDelta, toolStep } from "../steps.mjs";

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
const step = table(
  "One tool step on a fake CLI, by messages of 2 KB in the history",
  "Through",
  ...SIZES,
  "Last / first",
);
const show = (name, took) => step(name, ...took.map(ms), times(took.at(-1) / took[0]));
show("DSH alone", await bySize(home, { plugin: nothing }));
const recipe = await recordRecipe(home, "claude");
const floor = await toolStep(() => startDirect("floors/claude-code", home, recipe));
show(
  "The Rust fake alone",
  SIZES.map(() => floor),
);
show("DSH, dsh-llmd and the Rust fake", await bySize(home));
const flood = table("A flood of 100,000 small deltas", "Through", "CPU of DSH's process, each");
flood("dsh-llmd on the Rust fake", unit(" µs")(await perDelta(home)));
