import assert from "node:assert/strict";
import { once } from "node:events";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { describe, it } from "node:test";
import { bridge, bridgeOn } from "./backends/bridge.mjs";
import { scenarios } from "./scenarios/index.mjs";
import { result, user } from "./support/dsh.mjs";
import { root, write } from "./support/home.mjs";
import { puppetry } from "./support/puppets.mjs";
import { PROBE, probe, stage } from "./support/stage.mjs";

const test = (name, body) => it(name, { timeout: 60_000 }, body);
/** Rows that change keys of the section `agents`. */
const withKeys = ({ home }, keys) => [
  { id: "llmd", config: { agents: { ...home.config.agents, ...keys } } },
];
/** A request from no DSH session. */
const direct = ({ dsh, selection }, request) =>
  dsh.stream({ ...selection, messages: [user("The prompt.")], ...request });

scenarios("Bridge: shared scenarios", bridge);

describe("Bridge: two calls sent together", () => {
  const { script, test } = stage(bridge);

  test("are served one a step by the same process", async ({ chat, plans, views }) => {
    script({ calls: [probe("one"), probe("two")] }, { text: "Both done." });
    const { text, answers } = await (await chat()).say("Call both.");
    assert.deepEqual([text, answers.length, plans()], ["Both done.", 3, ["New", "warm", "warm"]]);
    assert.deepEqual(
      views[1].items.slice(-2).map(({ text }) => text),
      ["result of one", "result of two"],
    );
    return { exact: false };
  });
});

describe("Bridge: its process", () => {
  const GRACE = 1500;
  const puppets = puppetry(() => ({
    graceMs: GRACE,
    maxProtocolLineBytes: 10_000,
    stderrMaxBytes: 40,
    env: { GIVEN_TOKEN: "given" },
  }));
  const env = {
    PLAIN: "kept",
    HTTPS_PROXY: "http://127.0.0.1:9",
    A_KEY: "x",
    my_token: "x",
    DB_PASSWORD: "x",
    SECRETS: "x",
    DSH_ANYTHING: "x",
  };
  const self = stage(puppets.backend, {
    env,
    prepare: ({ project }) => write(join(project, ".env"), "FROM_PROJECT=x\n"),
  });

  test("it gets DSH's scrubbed environment plus `env`", async () => {
    await self.stream();
    const got = puppets.started[0].start.env;
    assert.deepEqual(
      [...Object.keys(env), "FROM_PROJECT", "GIVEN_TOKEN"].filter((name) => name in got),
      ["PLAIN", "HTTPS_PROXY", "GIVEN_TOKEN"],
    );
  });

  test("with no workspace, tools are refused and plain text runs in an empty folder", async () => {
    const { failure } = (await direct(self, { tools: [PROBE] })).reason;
    assert.deepEqual([failure.code, puppets.started.length], ["INVALID_REQUEST", 0]);
    assert.match(failure.message, /agents\.cwd/);
    assert.equal((await direct(self)).reason.kind, "stop");
    const [{ run, start }] = puppets.started;
    assert.deepEqual([run.workspace, readdirSync(start.cwd)], [start.cwd, []]);
  });

  test("the tree ends with the turn, though it ignores EOF and SIGTERM", async () => {
    const after = puppets.next(async (puppet) => {
      await puppet.digIn();
      puppet.finish("Done.");
      return [await puppet.read(), await puppet.read(), await puppet.read()].map(
        ({ type }) => type,
      );
    });
    assert.equal((await self.stream()).text, "Done.");
    assert.deepEqual(await after, ["EOF", "SIGTERM", "gone"]);
  });

  test("an abort sends model.cancel, and signals only after graceMs", async () => {
    const chat = await self.chat();
    const ready = puppets.next((puppet) =>
      puppet.digIn().then(() => (puppet.say("Once upon"), puppet)),
    );
    const turn = chat.say("Tell a story.");
    const [puppet] = await Promise.all([ready, once(self.dsh, "delta")]);
    const began = performance.now();
    await chat.cancel();
    assert.equal((await turn).end.kind, "aborted");
    const { type, requestId, reason } = await puppet.read();
    assert.deepEqual(
      [type, requestId, typeof reason, (await puppet.read()).type],
      ["model.cancel", puppet.run.requestId, "string", "EOF"],
    );
    // A broken pipe would end the puppet here.
    puppet.finish("", "cancelled");
    assert.equal((await puppet.read()).type, "SIGTERM");
    assert.ok(performance.now() - began >= GRACE);
    await puppet.gone;
  });

  test("an abort while it is parked cancels it too", async () => {
    const chat = await self.chat();
    const reply = puppets.next((puppet) => puppet.call("one"));
    self.dsh.onProbe = () => chat.cancel().then(() => new Promise(() => {}));
    assert.equal((await chat.say("Call it.")).end.kind, "aborted");
    assert.equal((await reply).type, "model.cancel");
    await puppets.started[0].gone;
  });

  for (const [when, onResult] of [
    [
      "its own time-out ended it",
      (puppet) => (puppet.say("", "run.ended"), puppet.finish("", "timed_out")),
    ],
    ["it dies as the result arrives", (puppet) => puppet.order("exit", 1)],
  ]) {
    test(`a parked run is rebuilt if ${when}`, async () => {
      puppets.next((puppet) => puppet.call("one").then(() => onResult(puppet)));
      const first = await self.stream({ tools: [PROBE] });
      const second = await self.stream({
        tools: [PROBE],
        messages: [user("The prompt."), first.message, result(first.calls[0], "Late.")],
      });
      assert.deepEqual([second.text, self.plans().at(-1)], ["unscripted", "Lost"]);
      assert.match(puppets.started[1].run.task, /\[tool result id=one\]\nLate\.$/);
    });
  }

  for (const [name, misbehave, code, message] of [
    [
      "a line past the limit",
      (puppet) => puppet.say("x".repeat(10_000)),
      "PROTOCOL",
      /10000 bytes.*maxProtocolLineBytes/,
    ],
    [
      "a line that never ends",
      (puppet) => puppet.order("stdout", "x".repeat(10_001)),
      "PROTOCOL",
      /10000 bytes/,
    ],
    [
      "a banner",
      (puppet) => puppet.order("stdout", "Welcome!\n"),
      "PROTOCOL",
      /logs belong on stderr/,
    ],
    [
      "a frame of the wrong shape",
      (puppet) => puppet.send("model.result", { result: {} }),
      "PROTOCOL",
      /`result\.status`/,
    ],
    [
      "an exit before the result",
      (puppet) => puppet.order("exit", 3),
      "TRANSPORT",
      /exit status: 3/,
    ],
    ["a time-out of its own", (puppet) => puppet.finish("", "timed_out"), "TIMEOUT", /timed_out/],
    [
      "a missing login",
      (puppet) => puppet.send("model.error", { error: "Not logged in" }),
      "MISSING_CREDENTIAL",
      /agents\.env/,
    ],
  ]) {
    test(`${name} is ${code}, with the end of stderr, and ends the tree`, async () => {
      puppets.next(
        (puppet) => (
          puppet.order("stderr", `${"early ".repeat(5000)}${".".repeat(30)}last words`),
          misbehave(puppet)
        ),
      );
      const { failure } = (await self.stream()).reason;
      assert.equal(failure.code, code);
      assert.match(failure.message, message);
      assert.match(failure.message, /It said: \.{30}last words$/);
      await puppets.started[0].gone;
    });
  }

  for (const signal of ["SIGTERM", "SIGKILL"]) {
    test(`after ${signal} of DSH, the tree ends within seconds whatever graceMs is`, async () => {
      await self.restart(withKeys(self, { graceMs: 600_000 }));
      self.session = undefined;
      puppets.next((puppet) => puppet.digIn().then(() => puppet.call("one")));
      assert.equal((await self.stream({ tools: [PROBE] })).reason.kind, "tool-calls");
      self.dsh.child.kill(signal);
      await self.dsh.exited;
      const began = performance.now();
      await puppets.started[0].gone;
      assert.ok(performance.now() - began < 5000);
    });
  }
});

describe("Bridge: finding it", () => {
  const self = stage(
    bridgeOn(() => ({
      command: undefined,
      models: [{ id: "agent", configPath: "as/written.json" }],
    })),
  );

  test("a missing bridge names the remedy, and one that is then installed is used", async () => {
    const { failure } = (await self.stream()).reason;
    assert.equal(failure.code, "CLI_NOT_FOUND");
    assert.match(failure.message, /"agent-virtualization" was not found.*agents\.command.*preset/);
    write(
      join(self.home.dir, ".local/bin/agent-virtualization"),
      '#!/bin/sh\necho "got $*" >&2\n',
      { mode: 0o755 },
    );
    assert.match(
      (await self.stream()).reason.failure.message,
      /It said: got model --config as\/written\.json$/,
    );
  });

  test("with no `models` and no CLI, the route lists nothing", async () => {
    await self.restart([{ id: "llmd", config: { claudeCode: { cliPath: "/nowhere/claude" } } }]);
    assert.deepEqual(
      await self.dsh.run(({ ctx }) => ctx.llm.listModels("agent-virtualization")),
      [],
    );
    assert.equal((await direct(self, { model: "local-claude-code" })).reason.kind, "error");
  });
});

describe("Bridge: the example", () => {
  const programs = {
    agent: { command: "tr", args: ["a-z", "A-Z"] },
    full: { command: "sh", args: ["-c", 'echo "prompt is too long" >&2; exit 1'] },
    absent: { command: "no-such-program" },
    endless: { command: "sh", args: ["-c", "echo started; exec sleep 120"] },
  };
  const models = Object.keys(programs).map((id) => ({ id, configPath: `~/agents/${id}.json` }));
  const prepare = ({ dir }) =>
    Object.entries(programs).forEach(([id, config]) =>
      write(join(dir, `agents/${id}.json`), config),
    );
  const self = stage(
    bridgeOn(() => ({
      command: "node",
      args: [join(root, "docs/examples/command-bridge.mjs")],
      models,
    })),
    { prepare },
  );

  test("a plain program answers a task of headless DSH", async () => {
    assert.match((await self.home.runTask("say this louder")).stdout, /SAY THIS LOUDER/);
  });

  test("the program's failures reach DSH", async () => {
    assert.equal(
      (await self.stream({ model: "full" })).reason.failure.code,
      "CONTEXT_WINDOW_EXCEEDED",
    );
    assert.match(
      (await self.stream({ model: "absent" })).reason.failure.message,
      /no-such-program ENOENT/,
    );
  });

  test("it streams, and can be cancelled", async () => {
    const chat = await self.dsh.chat({ ...self.selection, model: "endless" });
    const turn = chat.say("Go.");
    await once(self.dsh, "delta");
    await chat.cancel();
    assert.equal((await turn).end.kind, "aborted");
  });
});
