// Memory and CPU time of running processes, from /proc.
import { readFileSync } from "node:fs";
import { daemonOf } from "../tests/e2e/support/processes.mjs";

export const daemonPid = () => daemonOf({ child: process }).pid;

/** Of its main thread, in milliseconds. */
export const cpuTime = (pid) => parseInt(readFileSync(`/proc/${pid}/schedstat`, "utf8")) / 1e6;

/** In MiB. `share` divides shared pages among the processes that map them, so it can be summed. */
export function memory(pid) {
  const field = (name) =>
    Number(
      readFileSync(`/proc/${pid}/smaps_rollup`, "utf8").match(
        new RegExp(`^${name}:\\s+(\\d+)`, "m"),
      )?.[1] ?? 0,
    ) / 1024;
  return { resident: field("Rss"), share: field("Pss") };
}
