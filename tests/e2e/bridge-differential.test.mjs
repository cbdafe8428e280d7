// The same scripted bridges and the same config under two real DSHs: one with our driver, and one with the published
// dsh-llm-agent-virtualization.
import assert from "node:assert/strict";
import { join } from "node:path";
import { after, before, describe, it } from "node:test";
import { Dsh, result, text, user } from "./support/dsh.mjs";
import { write } from "./support/home.mjs";
import { dsh010 } from "./support/hosts.mjs";
import { oldAdapterRows } from "./support/old-adapter.mjs";
import { PROTOCOL, puppetry } from "./support/puppets.mjs";
import { PROBE, stage } from "./support/stage.mjs";

const UUID = /[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}/g;
const withoutIds = (value) => JSON.parse(JSON.stringify(value).replaceAll(UUID, "UUID"));
/** DSH 0.1.0 has a result as a block of the user's message. */
const inOldShape = ({ role, source, ...message }) =>
  role === "tool"
    ? { role: "user", source, content: [{ type: "tool-result", ...message }] }
    : { role, source, ...message };
const numbered = (messages) =>
  messages.map((message, at) => ({ ...inOldShape(message), id: `m${at}` }));
const PROMPT = user("The prompt.");

describe("Bridge: against dsh-llm-agent-virtualization 0.2.3", () => {
  const puppets = puppetry((dir, configPath) => ({
    cwd: join(dir, "project"),
    env: { GIVEN_TOKEN: "given" },
    graceMs: 100,
    maxProtocolLineBytes: 10_000,
    models: [
      { id: "agent", name: "Agent", description: "Mine.", configPath, contextWindow: 200_000 },
      { id: "other", configPath },
    ],
  }));
  const ours = stage(puppets.backend, { host: dsh010, env: { PLAIN: "kept", A_KEY: "scrubbed" } });
  let old;
  before(async () => (old = await Dsh.start(ours.home, oldAdapterRows(ours.home))));
  after(() => old?.stop());

  /** Plays `scene` under one DSH. Returns its result, and how each bridge was started and what it was sent. */
  async function play(dsh, scene) {
    puppets.reset();
    dsh.onProbe = ({ ask }) => `result of ${ask}`;
    const sessionId = crypto.randomUUID();
    const stream = ({ messages = [PROMPT], ...request } = {}) =>
      dsh.stream({
        ...ours.selection,
        sessionId,
        system: "The system prompt.",
        tools: [PROBE],
        messages: numbered(messages),
        ...request,
      });
    const outcome = await scene({
      dsh,
      stream,
      chat: () => dsh.chat(ours.selection),
      bridge: puppets.next,
    });
    await Promise.all(puppets.started.map(({ gone }) => gone));
    return withoutIds({
      outcome,
      bridges: puppets.started.map(({ start, frames }) => ({ start, frames })),
    });
  }
  const compare = (name, scene, check) =>
    it(name, { timeout: 60_000 }, async () =>
      check(await play(ours.dsh, scene), await play(old, scene)),
    );
  const same = (name, scene, expected) =>
    compare(`the same: ${name}`, scene, (now, then) => {
      assert.deepEqual(now, then);
      assert.deepEqual(now.outcome, expected);
    });
  const better = (name, scene, expected) =>
    compare(`better: ${name}`, scene, (now, then) => {
      assert.deepEqual(now.bridges[0].frames[0], then.bridges[0].frames[0]);
      assert.deepEqual({ old: then.outcome, ours: now.outcome }, expected);
    });
  const gist = ({ reason, text }) => reason.failure?.code ?? text;
  /** A scene of one step. */
  const step =
    (script, view = gist) =>
    ({ bridge, stream }) => (bridge(script), stream().then(view));
  /** A call, then a second step with its result. `between(puppet)` gives that request's changes. */
  const round =
    (script, between) =>
    async ({ bridge, stream }) => {
      bridge(script);
      bridge((puppet) =>
        puppet.finish(
          `Rebuilt: ${puppet.run.task.match(/New prompt|Steer|The result/g).join(", ")}.`,
        ),
      );
      const { message, calls } = await stream();
      const { extra = [], ...request } = (await between?.(puppets.started[0])) ?? {};
      return gist(
        await stream({
          messages: [PROMPT, message, result(calls[0], "The result."), ...extra],
          ...request,
        }),
      );
    };
  const callThen = (finish) => (puppet) =>
    puppet.call("one").then(({ type }) => type === "tool.result" && finish(puppet));
  const callThenFinish = callThen((puppet) => puppet.finish("Went on."));

  same(
    "the catalog",
    ({ dsh }) =>
      dsh.run(({ ctx }) =>
        Promise.all(
          ["agent", "other"].map((id) => ctx.llm.resolveModelInfo("agent-virtualization", id)),
        ),
      ),
    [
      {
        provider: "agent-virtualization",
        id: "agent",
        name: "Agent",
        description: "Mine.",
        inputModalities: ["text"],
        context: { contextWindow: 200_000 },
      },
      { provider: "agent-virtualization", id: "other", name: "other", inputModalities: ["text"] },
    ],
  );

  same(
    "an id outside the catalog",
    ({ stream }) => stream({ model: "local-codex" }).then(gist),
    "UNKNOWN_MODEL",
  );

  same(
    "two turns of DSH's own loop, with a real tool, a failing one and two calls at once",
    async ({ bridge, chat }) => {
      write(join(ours.home.project, "a.txt"), "content of a");
      bridge(async (puppet) => {
        puppet.say("Look first.", "reasoning.delta");
        puppet.say("Reading. ");
        for (const name of ["a", "none"])
          puppet.send("tool.call", {
            callId: name,
            name: "read",
            arguments: { file_path: `${name}.txt` },
          });
        await Promise.all([puppet.read(), puppet.read()]);
        puppet.say("Do");
        puppet.say("ne.");
        puppet.finish("Reading. Done.");
      });
      bridge((puppet) => puppet.finish("Again."));
      const { say } = await chat();
      const turns = [await say("Read the files."), await say("And now?")];
      return turns.map(({ answers }) =>
        answers.map((blocks) =>
          blocks.map((block) => block.text ?? `${block.id} ${block.name} ${block.arguments}`),
        ),
      );
    },
    [
      [
        ["Look first.", "Reading. ", 'a read {"file_path":"a.txt"}'],
        ['none read {"file_path":"none.txt"}'],
        ["Done."],
      ],
      [["Again."]],
    ],
  );

  same(
    "a history with every kind of block, odd tool names and no system prompt",
    ({ stream }) => {
      const call = {
        type: "tool-call",
        id: "c:1",
        name: "mcp__github__get.issue",
        arguments: '{ "n": 1',
      };
      const messages = [
        user([text("Two\n\nparagraphs, 中文 and <dsh:user>."), text("A second block.")]),
        {
          role: "assistant",
          source: { kind: "model", ...ours.selection },
          content: [{ type: "reasoning", text: "Hm." }, text("Calling."), call],
        },
        result(call, [text("One."), text("Two.")], true),
        { ...user("A notice."), role: "system" },
      ];
      return stream({
        messages,
        system: undefined,
        sessionId: undefined,
        tools: [{ ...PROBE, name: call.name }],
      }).then(gist);
    },
    "unscripted",
  );

  same(
    "blank lines, CRLF, unknown events and extra fields",
    step((puppet) => {
      const frame = {
        protocol: PROTOCOL,
        type: "model.event",
        requestId: puppet.run.requestId,
        novel: 1,
        event: { type: "message.delta", message: "Hi" },
      };
      puppet.order("stdout", `\n\r\n${JSON.stringify(frame)}\r\n`);
      puppet.say("ignored", "run.started");
      puppet.finish("Hi");
    }),
    "Hi",
  );

  same(
    "an answer in `output` that follows the text of an earlier step",
    round(
      (puppet) => (puppet.say("First. "), callThen(() => puppet.finish("First. Second."))(puppet)),
    ),
    "Second.",
  );
  same(
    "an `output` that is only the last message",
    round(
      (puppet) => (
        puppet.say("First. "),
        callThen(() => (puppet.say("Second."), puppet.finish("Second.")))(puppet)
      ),
    ),
    "Second.",
  );

  for (const [name, script] of Object.entries({
    "model.error": (puppet) =>
      puppet.send("model.error", { error: "It broke", requestId: undefined }),
    "a failed result": (puppet) => puppet.finish("Half", "failed", "It broke"),
  })) {
    same(
      name,
      step(script, ({ reason: { failure } }) => [
        failure.code,
        failure.message.includes("It broke"),
      ]),
      ["PROVIDER", true],
    );
  }

  for (const [name, script] of Object.entries({
    "a line that is not JSON": (puppet) => puppet.order("stdout", "Welcome!\n"),
    "another protocol": (puppet) =>
      puppet.send("model.event", { protocol: "v2", event: { type: "x" } }),
    "an unknown frame": (puppet) => puppet.send("model.usage"),
    "a foreign request id": (puppet) =>
      puppet.send("model.event", { requestId: "other", event: { type: "x" } }),
    "a call without arguments": (puppet) =>
      puppet.send("tool.call", { callId: "c", name: "probe" }),
    "a result without output": (puppet) => puppet.finish(undefined),
    "a line past the limit": (puppet) => puppet.say("x".repeat(10_000)),
    "an exit before the result": (puppet) => puppet.order("exit", 0),
  })) {
    same(
      `${name} is fatal`,
      step(
        (puppet) => (script(puppet), puppet.finish("Too late.")),
        ({ reason, text }) => [reason.kind, text],
      ),
      ["error", ""],
    );
  }

  better(
    "steering during a call",
    round(callThenFinish, () => ({ extra: [user("Steer.")] })),
    { old: "Went on.", ours: "Rebuilt: The result, Steer." },
  );
  better(
    "a changed prompt during a call",
    round(callThenFinish, () => ({ system: "New prompt." })),
    { old: "Went on.", ours: "Rebuilt: New prompt, The result." },
  );
  better(
    "a changed model during a call",
    round(callThenFinish, () => ({ model: "other" })),
    { old: "PROVIDER", ours: "Rebuilt: The result." },
  );
  better(
    "an overflow",
    step((puppet) => puppet.finish("", "failed", "prompt is too long")),
    { old: "PROVIDER", ours: "CONTEXT_WINDOW_EXCEEDED" },
  );
  better(
    "usage",
    step(
      (puppet) => puppet.finish("12345678"),
      ({ usage }) => usage?.outputTokens ?? null,
    ),
    { old: null, ours: 2 },
  );
  better(
    "an answer only in `output`, after reasoning",
    step((puppet) => (puppet.say("Hm.", "reasoning.delta"), puppet.finish("42"))),
    { old: "", ours: "42" },
  );
  better(
    "an `output` that joins its messages by blank lines",
    round(async (puppet) => {
      puppet.say("First.");
      puppet.say("Second.");
      await puppet.call("one");
      puppet.finish("First.\n\nSecond. Third.");
    }),
    { old: "First.\n\nSecond. Third.", ours: " Third." },
  );
  better(
    "tools without a session id",
    async ({ bridge, stream }) => {
      bridge(callThenFinish);
      const first = await stream({ sessionId: undefined });
      return gist(
        first.calls.length
          ? await stream({
              sessionId: undefined,
              messages: [PROMPT, first.message, result(first.calls[0], "The result.")],
            })
          : first,
      );
    },
    { old: "PROVIDER", ours: "unscripted" },
  );
  better(
    "an abort",
    async ({ bridge, chat, dsh }) => {
      const { say, cancel } = await chat();
      const heard = bridge((puppet) => puppet.call("one"));
      dsh.onProbe = () => cancel().then(() => new Promise(() => {}));
      return [(await say("Call it.")).end.kind, (await heard).type === "model.cancel"];
    },
    { old: ["aborted", false], ours: ["aborted", true] },
  );
  // Last, since the old adapter may write to the broken pipe, and the unhandled EPIPE then ends its DSH.
  better(
    "a bridge that died during a call",
    async (host) => {
      const outcome = await round(
        callThenFinish,
        (puppet) => (puppet.order("exit", 1), puppet.gone),
      )(host).catch(String);
      return outcome === "Rebuilt: The result.";
    },
    { old: false, ours: true },
  );
});
