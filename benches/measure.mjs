// Timing and tables.
import { setTimeout } from "node:timers/promises";

export const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

/** Lets the last measurement's processes finish starting, writing or exiting. */
export const settle = (ms = 1000) => setTimeout(ms);

/** Milliseconds until `action(mark)` first calls `mark`, or until it is done if it never does. */
export async function time(action) {
  let end;
  const start = performance.now();
  await action(() => (end ??= performance.now()));
  return (end ?? performance.now()) - start;
}

/** The median of each contender's `sample(round)`. They take turns, so that drift hits them alike; `undefined` passes. */
export async function race(contenders, { rounds, warmUp = 3, pause = 0 }) {
  const samples = Object.fromEntries(Object.keys(contenders).map((name) => [name, []]));
  for (let round = -warmUp; round < rounds; round++) {
    for (const [name, sample] of Object.entries(contenders)) {
      if (pause) await settle(pause);
      const value = await sample(round);
      if (round >= 0 && value !== undefined) samples[name].push(value);
    }
  }
  return Object.fromEntries(
    Object.entries(samples).map(([name, values]) => [name, median(values)]),
  );
}

const digits = (value) =>
  Math.abs(value) >= 100 ? value.toFixed(0) : value.toFixed(Math.abs(value) >= 2 ? 1 : 2);
export const unit = (name) => (value) => (Number.isFinite(value) ? `${digits(value)}${name}` : "–");
export const ms = unit(" ms");
export const mib = unit(" MiB");
export const times = unit("x");

/** Prints a heading, and returns a function that prints one row. */
export function table(title, ...columns) {
  const row = (...cells) => console.log(`| ${cells.join(" | ")} |`);
  console.log(`\n### ${title}\n`);
  row(...columns);
  row(...columns.map(() => "---"));
  return row;
}
