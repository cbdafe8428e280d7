// Rebuilds and images at the usual size and at ten times that, and memory by conversations.
import { user } from "../../tests/e2e/support/dsh.mjs";
import { png } from "../../tests/e2e/support/png.mjs";
import { descendants } from "../../tests/e2e/support/processes.mjs";
import { REAL } from "../clis.mjs";
import { fakeCli, history, setUp, startHost, toolRounds } from "../host.mjs";
import { mib, ms, race, settle, table, time } from "../measure.mjs";
import { daemonPid, memory } from "../memory.mjs";

const picture = png(400);
const stored = { mediaType: "image/png", width: 400, height: 400 };
const attachments = { readImageRequest: async () => ({ ...stored, data: picture }) };
const images = (count) => [
  { type: "text", text: "Look." },
  ...Array.from({ length: count }, (_, at) => ({
    type: "image",
    attachment: { ...stored, attachmentId: `${at}` },
  })),
];

const row = table(
  "Rebuilds and images, to the first delta",
  "CLI",
  "100 messages of 2 KB",
  "1,000 plain turns of 1 KB",
  "The same, the first with an image",
  "1,000 tool rounds of 1 KB",
  "2 images of 480 KB",
  "20 images",
);
const totals = [];
for (const { name, backend } of [{ name: "The Rust fake", backend: fakeCli }, ...REAL]) {
  const home = await setUp(backend);
  let host = await startHost(home, { services: { attachments } });
  const first =
    (messages, content = "Next.") =>
    () => {
      const chat = host.chat({ messages });
      return time((mark) => chat.say(content, mark)).finally(chat.close);
    };
  const took = await race(
    {
      short: first(history(100, backend)),
      long: first(history(2000, backend, 500)),
      withImage: first(history(2000, backend, 500).with(0, user(images(1)))),
      rounds: first(toolRounds(1000, backend)),
      fewImages: first([], images(2)),
      manyImages: first([], images(20)),
    },
    { rounds: 5, warmUp: 1, pause: 600 },
  );
  row(name, ...Object.values(took).map(ms));
  await host.close();
  await settle(3000);
  if (backend === fakeCli) continue;

  host = await startHost(home);
  const figures = [];
  for (let count = 1; count <= 32; count++) {
    await host.chat({ messages: history(20, backend) }).say("Next.");
    if (![1, 8, 32].includes(count)) continue;
    await settle();
    figures.push(
      [{ pid: daemonPid() }, ...descendants(daemonPid())].reduce(
        (sum, { pid }) => sum + memory(pid).share,
        0,
      ),
    );
  }
  totals.push([name, ...figures.map(mib)]);
  await host.close();
  await settle(3000);
}
const total = table(
  "Memory of the daemon and all its processes (PSS), by warm conversations",
  "CLI",
  1,
  8,
  32,
);
for (const cells of totals) total(...cells);
