// The processes that a test has started, directly or not.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { setTimeout } from "node:timers/promises";

function table() {
  const rows = execFileSync("ps", ["-A", "-ww", "-o", "pid=,ppid=,pgid=,stat=,args="], {
    encoding: "utf8",
    maxBuffer: 2 ** 26,
  })
    .trim()
    .split("\n");
  return rows.flatMap((row) => {
    const [, pid, parent, group, state, args] =
      row.match(/^\s*(\d+)\s+(\d+)\s+(\d+)\s+(\S+)\s*(.*)/) ?? [];
    return state && !state.startsWith("Z")
      ? { pid: Number(pid), parent: Number(parent), group: Number(group), args }
      : [];
  });
}

export function descendants(pid, all = table()) {
  return all
    .filter(({ parent }) => parent === pid)
    .flatMap((child) => [child, ...descendants(child.pid, all)]);
}

export const daemonOf = (dsh) =>
  descendants(dsh.child.pid).find(({ args }) => args.endsWith("dsh-llmd --stdio"));

/** The daemon's descendants, less its supervisors. */
export const clisOf = (dsh) =>
  descendants(daemonOf(dsh).pid).filter(({ args }) => !args.includes("--supervise"));

export function kill(processes, signal = "SIGKILL") {
  for (const { pid } of processes) {
    try {
      process.kill(pid, signal);
    } catch {
      // It has ended along with its parent.
    }
  }
}

/** For what another program does with no event to say so. */
export async function until(holds) {
  while (!holds()) await setTimeout(50);
}

export const untilRunning = (pid, pattern) =>
  until(() => descendants(pid).some(({ args }) => pattern.test(args)));

/** Also sees what they have started or turned into since they were listed. */
export const assertGroupsGone = (processes) =>
  assertGone(processes, (known, { group }) => known.group === group);

/** The end of another program's child sends no event, so this looks, for the promised 5 s. */
export async function assertGone(
  processes,
  isSame = (known, { pid, args }) => known.pid === pid && known.args === args,
) {
  const left = () => table().filter((running) => processes.some((known) => isSame(known, running)));
  for (const deadline = Date.now() + 5000; left().length > 0 && Date.now() < deadline;)
    await setTimeout(50);
  assert.deepEqual(left(), []);
}
