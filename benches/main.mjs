// Run by scripts/bench.
import { cpus, totalmem } from "node:os";
import { current, dsh010 } from "../tests/e2e/support/hosts.mjs";
import { runInside } from "./inside.mjs";

const ALL = [
  "latency",
  "starts",
  "overhead",
  "peers",
  "footprint",
  "scale",
  "deltas",
  "commands",
  "day",
];

const memory = Math.round(totalmem() / 2 ** 30);
console.log(
  `${cpus().length} cores (${cpus()[0].model}), ${memory} GiB, ${process.platform}, DSH ${current.version}`,
);
for (const name of process.argv.length > 2 ? process.argv.slice(2) : ALL) {
  if (name === "day") {
    // It starts DSH itself.
    await import("./measures/day.mjs");
    continue;
  }
  // The plugins that we replace load on no later DSH.
  const host = name === "peers" ? dsh010 : current;
  const running = runInside(
    host,
    `globalThis.insideDsh = { isOld: ${host === dsh010}, load: (name) => import("@deepseek-ai/" + name), shim: import.meta.resolve("./shim/index.js") }
    await import(${JSON.stringify(import.meta.resolve(`./measures/${name}.mjs`))})`,
  );
  running.child.stdout.pipe(process.stdout);
  await running;
}
