// What the shim costs at boot, what the daemon costs, and the model picker.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync, readdirSync } from "node:fs";
import { claudeCode } from "../../tests/e2e/backends/claude-code.mjs";
import { binary, toolBin } from "../../tests/e2e/support/home.mjs";
import { current } from "../../tests/e2e/support/hosts.mjs";
import { descendants } from "../../tests/e2e/support/processes.mjs";
import { codex } from "../../tests/e2e/backends/codex.mjs";
import { CALL, fakeCli, history, setUp, startHost } from "../host.mjs";
import { mib, ms, race, settle, table, time } from "../measure.mjs";
import { daemonPid, memory } from "../memory.mjs";
import { atBoot } from "../steps.mjs";

const [took, added] = await atBoot(current);
table("Cost at DSH's boot", "Plugin", "Load", "Heap added")("dsh-llmd", ms(took), mib(added));

const home = await setUp(fakeCli);
const row = table("The daemon", "Measure", "Figure");
const { answer } = await race(
  {
    answer: () =>
      time(async (mark) => {
        const daemon = spawn(binary, ["--stdio"], { env: home.env });
        daemon.stdin.write(
          '{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":1}}\n',
        );
        mark(await once(daemon.stdout, "data"));
        await once(daemon.stdin.end() && daemon, "exit");
      }),
  },
  { rounds: 41 },
);
row("From spawn to the first answer", ms(answer));

let host = await startHost(await setUp(codex));
for (let count = 0; count < 128; count++) {
  const chat = host.chat({ messages: history(50, codex) });
  await chat.say(`${CALL}start`);
  await chat.result("tool output");
}
row(
  "Resident memory with 128 conversations of 50 messages of 2 KB",
  mib(memory(daemonPid()).resident),
);
const switches = (pid) =>
  readdirSync(`/proc/${pid}/task`)
    .map(
      (task) =>
        readFileSync(`/proc/${pid}/task/${task}/status`, "utf8").match(
          /^voluntary_ctxt_switches:\s+(\d+)/m,
        )[1],
    )
    .reduce((sum, count) => sum + Number(count), 0);
// Its helper threads end after 10 s.
await settle(12_000);
const before = switches(daemonPid());
await settle(10_000);
row("Wake-ups in 10 idle seconds", switches(daemonPid()) - before);
await host.close();

const all = await setUp({
  ...claudeCode,
  setUp: () => ({ path: ["claude", "codex", "opencode2", "qoder"].map(toolBin) }),
});
/** What DSH's web UI does: lists every route, and resolves every model. */
const openPicker = async ({ ctx }) => {
  const models = (
    await Promise.all(ctx.llm.listProviders().map(({ id }) => ctx.llm.listModels(id)))
  ).flat();
  await Promise.all(models.map(({ provider, id }) => ctx.llm.resolveModelInfo(provider, id)));
  // OpenCode has no built-in list, and is listed once it has answered.
  const listed = new Set(models.map(({ provider }) => provider));
  if (!["claude-code", "codex", "qoder"].every((route) => listed.has(route)))
    throw new Error("a CLI listed nothing");
};
const picker = table("Opening the model picker with four CLIs installed", "When", "Figure");
const inWeb = { services: { webServer: {} } };
host = await startHost(all, inWeb);
picker("The first time ever", ms(await time(() => openPicker(host))));
await settle(15_000);
picker("CLI processes left 15 s after the first time", descendants(daemonPid()).length);
picker(
  "Again",
  ms((await race({ again: () => time(() => openPicker(host)) }, { rounds: 11 })).again),
);
await host.close();
const { restarted } = await race(
  {
    async restarted() {
      const host = await startHost(all, inWeb);
      return time(() => openPicker(host)).finally(host.close);
    },
  },
  { rounds: 9, warmUp: 0, pause: 3000 },
);
picker("After a restart, the daemon's start included", ms(restarted));
