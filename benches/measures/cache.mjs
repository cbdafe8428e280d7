// How much of each upstream request repeats the one before it, which is what a vendor's prompt cache rewards.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { REAL } from "../clis.mjs";
import { CALL, filler, setUp, startHost } from "../host.mjs";
import { table } from "../measure.mjs";

const row = table(
  "Prompt cache",
  "CLI",
  "Requests that extend the last, of 49",
  "Warm sessions rebuilt",
  "Prefix kept after an abort",
);

/** The request as a model reads it. */
const flat = ({ tools, system, items }) =>
  JSON.stringify([tools, system]) + items.map((item) => JSON.stringify(item)).join("");

function shared(earlier, later) {
  let at = 0;
  while (at < earlier.length && earlier[at] === later[at]) at++;
  return at / earlier.length;
}

for (const { name, backend } of REAL) {
  const home = await setUp(backend);
  home.model.keepsRequests = true;
  const host = await startHost(home);
  const chat = host.chat();
  for (let turn = 0; turn < 25; turn++) {
    await chat.say(`${filler(500)} ${CALL}turn ${turn}`);
    await chat.result(`${filler(2000)} tool output ${turn}`);
  }
  const steps =
    readFileSync(join(home.dir, ".cache/dsh-llmd/logs/dsh-llmd.log"), "utf8").match(
      /rebuilt=(?!New|Stateless)/g,
    ) ?? [];
  const abort = new AbortController();
  await chat.say("#hang", () => abort.abort(), abort.signal);
  await chat.say("Please go on.");
  const kept = home.model.requests
    .map(flat)
    .map((request, at, all) => at && shared(all[at - 1], request));
  row(
    name,
    kept.slice(1, 50).filter((part) => part === 1).length,
    steps.length,
    `${Math.floor(kept.at(-1) * 100)}%`,
  );
  await host.close();
}
