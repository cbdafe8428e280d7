// Memory of running processes, from /proc.
import { readFileSync } from "node:fs";
import { daemonOf } from "../tests/e2e/support/processes.mjs";

export const daemonPid = () => daemonOf({ child: process }).pid;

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
