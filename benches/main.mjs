// Run by scripts/bench.
import { cpus, totalmem } from "node:os";

const ALL = ["latency", "starts", "overhead", "footprint", "cache", "scale", "commands"];

console.log(
  `${cpus().length} cores (${cpus()[0].model}), ${Math.round(totalmem() / 2 ** 30)} GiB, ${process.platform}, Node ${process.versions.node}`,
);
for (const name of process.argv.length > 2 ? process.argv.slice(2) : ALL)
  await import(`./measures/${name}.mjs`);
process.exit();
