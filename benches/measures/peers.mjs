// The plugins that we replace beside ours, on DSH 0.1.0.
import { dsh010 } from "../../tests/e2e/support/hosts.mjs";
import { setUp } from "../host.mjs";
import { mib, ms, table, times, unit } from "../measure.mjs";
import { PLUGINS } from "../peers/plugins.mjs";
import { SIZES, atBoot, bySize, perDelta } from "../steps.mjs";

for (const { name, fake, backend, load } of PLUGINS) {
  const home = await setUp(backend);
  const theirs = await load(home);
  const row = table(
    `On DSH ${dsh010.version} and ${fake}`,
    "Measure",
    "dsh-llmd",
    name,
    "Theirs / ours",
  );
  const compare = (measure, format, ours, other) =>
    row(measure, format(ours), format(other), times(other / ours));

  const steps = [await bySize(home), await bySize(home, theirs)];
  for (const [at, size] of SIZES.entries())
    compare(`A tool step after ${size} messages`, ms, steps[0][at], steps[1][at]);
  compare(
    "CPU of DSH's process for each of 100,000 deltas",
    unit(" µs"),
    await perDelta(home),
    await perDelta(home, theirs),
  );
  const boots = [await atBoot(dsh010), await atBoot(dsh010, theirs.plugin, theirs.config)];
  compare("Loading at boot", ms, boots[0][0], boots[1][0]);
  compare("Heap added at boot", mib, boots[0][1], boots[1][1]);
}
