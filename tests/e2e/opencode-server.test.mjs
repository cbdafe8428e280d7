// OpenCode's models, config and server.
import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync, readdirSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { describe } from "node:test";
import {
  API_KEY,
  configFile,
  opencode1,
  opencode2,
  userConfig,
  withEditedPlugins,
} from "./backends/opencode.mjs";
import { Dsh, result, user } from "./support/dsh.mjs";
import { binary, run, toolBin, write } from "./support/home.mjs";
import { pickerShows } from "./support/picker.mjs";
import { png } from "./support/png.mjs";
import { assertGone, clisOf, kill } from "./support/processes.mjs";
import { PROBE, probe, stage } from "./support/stage.mjs";

const ROUTE = "opencode-local";
const listModels = (dsh, route = ROUTE) =>
  dsh.run(({ ctx }, route) => ctx.llm.listModels(route), route);
const resolve = (dsh, id, route = ROUTE) =>
  dsh.run(({ ctx }, route, id) => ctx.llm.resolveModelInfo(route, id), route, id);
const servers = (dsh) => clisOf(dsh).filter(({ args }) => args.includes(" serve "));

for (const [major, backend] of [
  [2, opencode2],
  [1, opencode1],
]) {
  describe(`OpenCode ${major}: models and server`, () => {
    const { script, test } = stage(backend);
    const configure = (self, config) => self.restart([{ id: "llmd", config }]);

    test("every provider is listed, free models last, with no key kept and no server left", async ({
      dsh,
      home,
    }) => {
      const models = (await listModels(dsh)).filter(({ id }) => id !== "default");
      const own = Object.entries(userConfig({}).provider).flatMap(([provider, { models = {} }]) =>
        Object.keys(models).map((id) => `${provider}/${id}`),
      );
      const first = models.splice(0, own.length);
      assert.deepEqual(first.map(({ id }) => id).sort(), own.sort());
      assert.ok(models.length > 0);
      for (const { id, description } of models)
        assert.match(`${id} ${description}`, /^opencode\/.*its own client/);
      const { context, reasoning, inputModalities } = await resolve(dsh, "scripted/able");
      assert.deepEqual([context.contextWindow, inputModalities], [1_000_000, ["text", "image"]]);
      assert.deepEqual(
        reasoning.efforts.map(({ id }) => id).filter((id) => id !== "medium"),
        ["low", "high"],
      );
      await assertGone(clisOf(dsh));
      for (const file of readdirSync(join(home.dir, ".cache/dsh-llmd"), {
        recursive: true,
        withFileTypes: true,
      }).filter((entry) => entry.isFile())) {
        assert.ok(!readFileSync(join(file.parentPath, file.name)).includes(API_KEY), file.name);
      }
    });

    test("doctor gives the version and the providers", async ({ home }) => {
      const { stdout } = await run(binary, ["doctor"], { env: home.env }).catch((error) => error);
      assert.match(stdout, major === 1 ? /1\.19\.6/ : /2\.2\.5/);
      assert.match(stdout, /providers \(dialects, generating, responding, scripted, signing\)/);
    });

    test("concurrent first requests share one server, which wants its password", async ({
      dsh,
      stream,
    }) => {
      const answers = await Promise.all(
        [1, 2, 3].map((number) => stream({ sessionId: `concurrent-${number}` })),
      );
      assert.deepEqual(
        [answers.map(({ reason }) => reason.kind), servers(dsh).length],
        [["stop", "stop", "stop"], 1],
      );
      assert.equal(
        (
          await fetch(
            `http://127.0.0.1:${servers(dsh)[0].args.match(/--port (\d+)/)[1]}/api/session`,
          )
        ).status,
        401,
      );
    });

    test("a bare id is a hosted model, and its refusal is not retried", async ({
      dsh,
      stream,
      views,
    }) => {
      const { id } = (await listModels(dsh)).find(({ id }) => id === "opencode/big-pickle");
      script({ error: "rate-limit" });
      const { failure } = (await stream({ model: id.split("/")[1] })).reason;
      assert.deepEqual(
        [failure.code, views.map(({ model, tools }) => [model, tools])],
        ["PROVIDER", [["big-pickle", []]]],
      );
      assert.match(failure.message, /its own client.*provider of your own/);
      return { exact: false };
    });

    test("the old plugin's config works, with its own route id and port, and an idle server ends", async (self) => {
      const old = {
        providers: ["mine"],
        // Fixed ports stay below 32768, from where the system gives ports to outgoing connections.
        port: 23_117,
        directory: self.home.project,
        modelRefreshIntervalMs: 600_000,
        toolGate: true,
        nativeToolBridge: true,
        logMaxFiles: 5,
      };
      await configure(self, { opencode: old, idleTimeoutSeconds: 2 });
      assert.ok((await listModels(self.dsh, "mine")).every(({ provider }) => provider === "mine"));
      script({ text: "Under another name." });
      assert.equal(
        (await (await self.dsh.chat({ provider: "mine", model: backend.model })).say("Hello."))
          .text,
        "Under another name.",
      );
      assert.match(servers(self.dsh)[0].args, /--port 23117/);
      await assertGone(clisOf(self.dsh));
    });

    test("our calls to the server ignore proxy variables", async (self) => {
      const arrived = [];
      const proxy = createServer((socket) =>
        socket
          .on("error", () => {})
          .once("data", (head) => (arrived.push(`${head}`), socket.destroy())),
      );
      await once(proxy.listen(0, "127.0.0.1"), "listening");
      const url = `http://127.0.0.1:${proxy.address().port}`;
      const proxies = Object.fromEntries(
        ["http_proxy", "https_proxy", "all_proxy"].flatMap((name) => [
          [name, url],
          [name.toUpperCase(), url],
        ]),
      );
      // Only OpenCode is told to reach the scripted model directly. The daemon has no such exception.
      const config = { opencode: { env: { no_proxy: "127.0.0.1", NO_PROXY: "127.0.0.1" } } };
      const dsh = await Dsh.start({ ...self.home, env: { ...self.home.env, ...proxies } }, [
        { id: "llmd", config },
      ]);
      try {
        script({ text: "Direct." });
        assert.equal(
          (await dsh.stream({ ...self.selection, messages: [user("Hello.")] })).text,
          "Direct.",
        );
        assert.deepEqual(
          arrived.filter((head) => head.includes("127.0.0.1")),
          [],
        );
      } finally {
        await dsh.stop();
        proxy.close();
      }
      return { exact: false };
    });

    test("a server that was retired by a new login gives up its fixed port", async (self) => {
      await configure(self, { opencode: { port: 23_119 } });
      await (await self.chat()).say("On the first server.");
      const retired = servers(self.dsh);
      await listModels(self.dsh);
      const edit = () =>
        write(configFile(self.home.dir), `${JSON.stringify(userConfig(self.model))}\n\n`);
      await pickerShows(self.dsh, ROUTE, edit, () => true);
      const { end } = await (await self.chat()).say("On the second.");
      await assertGone(retired);
      const { args } = servers(self.dsh)[0];
      await self.restart();
      assert.equal(end.kind, "completed");
      assert.match(args, /--port 23119/);
      return { exact: false };
    });

    if (major === 1) return;

    test("a frozen server gives up its fixed port to the retry", async (self) => {
      await configure(self, { opencode: { port: 23_118 }, stallTimeoutSeconds: 10 });
      script({ text: "Lost words", end: "hang" }, { text: "Thawed." });
      const turn = (await self.chat()).say("Freeze.");
      await once(self.dsh, "delta");
      kill(servers(self.dsh), "SIGSTOP");
      const { text } = await turn;
      await self.restart();
      assert.equal(text, "Thawed.");
      return { exact: false };
    });

    test("images of tool results past 25 MiB are compressed, and none is dropped", async ({
      dsh,
      stream,
      views,
    }) => {
      const images = [];
      for (let count = 0; count < 6; count++) images.push(await dsh.image(png(1105)));
      script({ calls: [probe("look")] }, { text: "Seen." });
      const first = await stream({ tools: [PROBE] });
      const { text } = await stream({
        tools: [PROBE],
        messages: [user("The prompt."), first.message, result(first.calls[0], images)],
      });
      assert.deepEqual(
        [text, JSON.stringify(views[1].body).match(/data:image\/jpeg;base64,\/9j/g)?.length],
        ["Seen.", 6],
      );
      return { exact: false };
    });

    test("toolGate: false is refused", async (self) => {
      await configure(self, { opencode: { toolGate: false } });
      assert.match(
        (await self.stream()).reason.failure.message,
        /config\.opencode\.toolGate.*neither approve nor record/,
      );
      return { exact: false };
    });

    test("the desktop app's newest CLI is preferred, and its death at the start is explained", async (self) => {
      const folder = join(self.home.dir, "another home");
      const install = (version, script) =>
        write(
          join(
            folder,
            `Library/Application Support/ai.opencode.desktop/cli/${version}/opencode-cli`,
          ),
          `#!/bin/sh\n${script}`,
          { mode: 0o755 },
        );
      install("2.9.0", `exec '${toolBin("opencode2")}/opencode' "$@"`);
      install(
        "2.10.0",
        '[ $1 = --version ] && exec echo 2.10.0; echo "The database is locked" >&2; exit 3',
      );
      const dsh = await Dsh.start({
        ...self.home,
        env: { ...self.home.env, HOME: folder, DSH_HOME: join(self.home.dir, ".dsh") },
      });
      const { reason } = await dsh
        .stream({ ...self.selection, messages: [user("Hello.")] })
        .finally(() => dsh.stop());
      assert.match(reason.failure.message, /OpenCode ended.*3.*The database is locked/);
    });
  });
}

describe("OpenCode 2, once our plugin has let go of a history", () => {
  const forgetful = `echo 'held.set = () => {};' >>"$plugin"`;
  const { script, test } = stage({ ...opencode2, setUp: withEditedPlugins("dsh-llmd", forgetful) });

  test("the step is imported whole, with one model request", async ({ chat, plans }) => {
    script({ calls: [probe("x")] }, { text: "Whole." });
    assert.equal((await (await chat()).say("Begin.")).text, "Whole.");
    assert.deepEqual(plans(), ["New", "warm"]);
  });
});
