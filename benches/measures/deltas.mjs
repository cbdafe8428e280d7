// How long a piece of text takes from the model to DSH, while the model streams at its usual pace.
import { REAL } from "../clis.mjs";
import { setUp, startHost } from "../host.mjs";
import { ms, settle, table } from "../measure.mjs";

const PER_SECOND = 60;
const COUNT = 300;

const row = table(
  `Delay of a delta, at ${PER_SECOND} a second`,
  "CLI",
  "Median",
  "95th percentile",
);
for (const { name, backend } of REAL) {
  const sent = [];
  const pace = async (event) => {
    if (!event.includes("~")) return;
    await settle(1000 / PER_SECOND);
    sent.push(performance.now());
  };
  const adaptReply = () => ({ text: Array(COUNT).fill("~ "), pace });
  const host = await startHost(await setUp({ ...backend, adaptReply }));
  // A first answer shares its time with the rest of the CLI's start.
  await host.chat().say("Go.");
  sent.length = 0;
  const delays = [];
  await host.chat().say("Go.", (text) => {
    for (const _ of text.matchAll(/~/g)) delays.push(performance.now() - sent[delays.length]);
  });
  delays.sort((a, b) => a - b);
  row(name, ms(delays[COUNT * 0.5]), ms(delays[COUNT * 0.95]));
  await host.close();
}
