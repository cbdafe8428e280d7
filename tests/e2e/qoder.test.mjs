// Qoder, against the fake. qoder-vendor.test.mjs has what the vendor's own programs can confirm.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { describe } from "node:test";
import { fakeCli, installAs, qoder, recorded, steer } from "./backends/qoder.mjs";
import { scenarios } from "./scenarios/index.mjs";
import { result, text, user } from "./support/dsh.mjs";
import { write } from "./support/home.mjs";
import { listed, pickerShows } from "./support/picker.mjs";
import { assertGone, clisOf, kill } from "./support/processes.mjs";
import { PROBE, probe } from "./support/stage.mjs";
import { failureOf, fake, requests, starts } from "./support/qoder-stage.mjs";

scenarios("Qoder: shared scenarios", qoder);

/** Two steps: the model makes `calls`, and gets `answers`. Returns the results that it saw, by call. */
async function toolRound({ script, stream, views }, calls, answers, tools = [PROBE]) {
  const done = { text: "Done." };
  script({ calls }, done, done);
  const first = await stream({ tools });
  const messages = [
    user("The prompt."),
    first.message,
    ...first.calls.map((call, at) => result(call, answers[at])),
  ];
  assert.equal((await stream({ tools, messages })).text, "Done.");
  return first.calls.map(({ id }) => views.at(-1).items.find((item) => item.result === id)?.text);
}

describe("Qoder: tools and turns", () => {
  const self = fake({
    env: { QODER_AGENT_SDK_ENTRYPOINT: "desktop", QODER_MODEL: "lite", QODER_LANGUAGE: "kept" },
  });
  const { script, test } = self;
  const calls = [probe("same"), probe("other"), probe("same"), probe(1), probe(2), probe("same")];
  const answers = calls.map((_, at) => `answer ${at}`);

  for (const order of ["in order", "reversed", "serial"]) {
    test(`results reach identical and coerced calls that arrive ${order}`, async ({
      home,
      plans,
    }) => {
      steer(home, { calls: order });
      assert.deepEqual(
        [await toolRound(self, calls, answers), plans()],
        [answers, ["New", "warm"]],
      );
    });
  }

  test("a pairing that the CLI shows to be wrong is mended by a rebuild", async ({
    home,
    plans,
    views,
  }) => {
    steer(home, { calls: "crossed" });
    await toolRound(self, calls, answers);
    assert.deepEqual(plans(), ["New", "Inexact"]);
    assert.match(
      JSON.stringify(views.map(({ items }) => items[0])),
      /answer 0.*answer 2.*answer 5/,
    );
    return { exact: false };
  });

  for (const [name, answer] of [
    ["colour codes", "\x1b[31mred\x1b[0m"],
    ["50,001 characters", "x".repeat(50_001)],
  ]) {
    test(`a result of ${name}, which the CLI would change, arrives by rebuild`, async ({
      plans,
    }) => {
      await toolRound(self, [probe("x")], [answer]);
      assert.deepEqual(plans(), ["New", "Inexact"]);
    });
  }

  test("a call that the CLI answers by itself is stopped while DSH still runs it", async ({
    stream,
    views,
  }) => {
    const tools = [{ ...PROBE, parameters: { ...PROBE.parameters, required: ["ask"] } }];
    const reply = ({ items }) =>
      items.length > 1 ? { text: "The CLI went on alone.", end: "hang" } : { text: "Corrected." };
    script({ calls: [{ name: "probe", args: {} }] }, reply, reply);
    const first = await stream({ tools });
    await Promise.all(views.map(({ closed }) => closed));
    assert.equal(
      (
        await stream({
          tools,
          messages: [user("The prompt."), first.message, result(first.calls[0], "No ask.", true)],
        })
      ).text,
      "Corrected.",
    );
    await Promise.all(views.map(({ closed }) => closed));
    return { strays: 1 };
  });

  test("schemas and names arrive intact, and a changed tool list is offered", async ({
    plans,
    stream,
    views,
  }) => {
    const parameters = {
      type: "object",
      properties: {
        n: {
          oneOf: [
            { type: "integer", minimum: 1 },
            { enum: ["all"], description: "Every one." },
          ],
        },
      },
    };
    const first = await stream({ tools: [PROBE] });
    const tools = [
      { name: "pick", description: "Picks.", parameters },
      { ...PROBE, name: "Read" },
    ];
    await stream({ tools, messages: [user("The prompt."), first.message, user("Again.")] });
    assert.deepEqual(views[1].tools[0], {
      name: "pick",
      description: "Picks.",
      schema: parameters,
    });
    assert.deepEqual([views[1].tools.length, plans()], [2, ["New", "ToolsChanged"]]);
  });

  test("a warm turn feeds only what is new, and the system prompt goes once", async ({
    home,
    stream,
    views,
  }) => {
    const first = await stream();
    await stream({ messages: [user("The prompt."), first.message, user("The next.")] });
    assert.deepEqual(recorded(home).findLast(({ type }) => type === "user").message.content, [
      text("The next."),
    ]);
    assert.equal(JSON.stringify(views[1].body).split("The system prompt.").length, 2);
    await stream({ system: "" });
    assert.equal(views[2].system, "Answer the user.");
  });

  for (const [compacts, plan] of [
    ["asks", "warm"],
    ["unasked", "Inexact"],
  ]) {
    test(`the CLI's own compaction (${compacts}) never stands in for the history`, async ({
      home,
      plans,
      stream,
    }) => {
      steer(home, { compacts });
      const reply = (view) => ({
        text: JSON.stringify(view.items).includes("own summary")
          ? "From a summary."
          : "From the history.",
      });
      script(reply, reply, reply);
      const first = await stream();
      assert.equal(
        (await stream({ messages: [user("The prompt."), first.message, user("The next.")] })).text,
        "From the history.",
      );
      assert.deepEqual(plans(), ["New", plan]);
      return { strays: Number(plan !== "warm") };
    });
  }

  test("near the end of the window, an overflow reaches DSH before the CLI can drop old messages", async ({
    home,
    stream,
  }) => {
    steer(home, { dropsOldest: true });
    script(
      { text: "Nearly full.", usage: { input: 170_000, cached: 0, output: 9 } },
      { error: "overflow" },
    );
    const first = await stream();
    assert.equal(
      (
        await failureOf(
          stream({ messages: [user("The prompt."), first.message, user("The next.")] }),
        )
      ).code,
      "CONTEXT_WINDOW_EXCEEDED",
    );
  });

  test("a result that calls itself a success but is an error is no answer", async ({
    home,
    stream,
  }) => {
    steer(home, {
      fails: { subtype: "success", is_error: true, result: "Nothing is left.", error_code: 118 },
    });
    const { reason, text } = await stream();
    assert.deepEqual([reason.failure.code, text], ["QUOTA", ""]);
    return { exact: false };
  });

  test("one process serves conversations, titles and rebuilds, with nothing persisted or inherited", async ({
    home,
    stream,
  }) => {
    await stream();
    const before = starts(home).length;
    await Promise.all([
      stream({ purpose: "session-title" }),
      stream({ purpose: "compaction" }),
      stream({ system: "Another." }),
    ]);
    assert.equal(starts(home).length, before);
    const { env } = starts(home).at(-1);
    assert.deepEqual(
      [env.QODER_AGENT_SDK_ENTRYPOINT, env.QODER_MODEL, env.QODER_LANGUAGE],
      [undefined, undefined, "kept"],
    );
    const { cwd, worker_args } = requests(home, "daemon.open_session").at(-1).request;
    assert.ok(
      worker_args.includes("--no-session-persistence") &&
        existsSync(cwd) &&
        !cwd.startsWith(home.project),
    );
    return { exact: false };
  });

  test("a message past the limit of a frame fails alone", async ({ home, stream }) => {
    await stream();
    const before = starts(home).length;
    const failure = await failureOf(stream({ messages: [user("x".repeat(64 << 20))] }));
    assert.deepEqual(
      [failure.code, (await stream()).reason.kind, starts(home).length],
      ["CONTEXT_WINDOW_EXCEEDED", "stop", before],
    );
    return { exact: false };
  });

  test("a session that dies fails alone", async ({ chat, home, plans, stream }) => {
    const other = await chat();
    await other.say("Stay warm.");
    steer(home, { dies: true });
    assert.equal((await failureOf(stream())).code, "TRANSPORT");
    steer(home, {});
    await other.say("Still there?");
    assert.deepEqual(plans(), ["New", "New", "warm"]);
    return { exact: false };
  });

  test("after a crash, parked or idle, the conversation goes on", async ({ chat, dsh, plans }) => {
    const crash = () => {
      const cli = clisOf(dsh);
      kill(cli);
      return assertGone(cli).then(() => "The CLI is gone.");
    };
    dsh.onProbe = crash;
    script({ calls: [probe("x")] }, { text: "One." }, { text: "Two." });
    const conversation = await chat();
    assert.equal((await conversation.say("First.")).text, "One.");
    await crash();
    assert.deepEqual(
      [(await conversation.say("Second.")).text, plans()],
      ["Two.", ["New", "Lost", "Lost"]],
    );
  });
});

describe("Qoder with room for one session, and short time limits", () => {
  const { script, test } = fake({
    config: { idleTimeoutSeconds: 1, stallTimeoutSeconds: 3, qoder: { maxSessions: 1 } },
  });

  test("a call has no deadline, and a process that hangs is replaced", async ({
    chat,
    dsh,
    home,
    plans,
    stream,
  }) => {
    script(
      { calls: [probe("slow")] },
      { end: "hang" },
      { calls: [probe("hang")] },
      { text: "Done." },
    );
    const timeLimitPasses = () => stream({ purpose: "compaction" });
    dsh.onProbe = async ({ ask }) => {
      if (ask === "slow") await timeLimitPasses();
      else process.kill(starts(home).at(-1).pid, "SIGSTOP");
      return `The ${ask} result.`;
    };
    assert.equal((await (await chat()).say("Wait for it.")).text, "Done.");
    assert.deepEqual(plans().slice(0, 3), ["New", "Side", "warm"]);
    return { exact: false };
  });

  test("a call survives the eviction of its session, and the process ends when idle", async ({
    chat,
    dsh,
    plans,
  }) => {
    script({ calls: [probe("slow")] }, { text: "Meanwhile." }, { text: "Done." });
    dsh.onProbe = async () => {
      await (await chat()).say("Another conversation.");
      return "The late result.";
    };
    assert.equal((await (await chat()).say("Wait for it.")).text, "Done.");
    assert.deepEqual(plans(), ["New", "New", "Evicted"]);
    const clis = clisOf(dsh);
    assert.ok(clis.length > 0);
    await assertGone(clis);
  });
});

describe("Qoder that cannot run", () => {
  const setUp = (given) => ({
    ...qoder.setUp({ ...given, dir: `${given.dir}/unused` }),
    path: [installAs("qoderclicn", fakeCli, given.dir)],
  });
  const { test } = fake({}, { loggedOut: true }, { ...qoder, setUp });

  test("logged out, the China edition offers the static table and names its own login", async ({
    dsh,
    stream,
  }) => {
    assert.equal((await listed(dsh, "qoder")).length, 17);
    const { code, message } = await failureOf(stream());
    assert.deepEqual(
      [code, message],
      [
        "MISSING_CREDENTIAL",
        "Qoder: Not logged in. Run `dsh-llmd login qoder` in a terminal, which starts `qoderclicn login`.",
      ],
    );
    return { exact: false };
  });

  for (const [greeting, expected] of [
    [
      { daemon_version: "1.1.52", capabilities: ["multi_session_v2"] },
      /too old: version 1\.1\.52 .*npm install/,
    ],
    [{ daemon_protocol_version: 3 }, /too new.*Update dsh-llmd/],
  ]) {
    test(`a CLI that greets with ${JSON.stringify(greeting)} is refused`, async ({
      home,
      stream,
    }) => {
      steer(home, { greeting });
      const { code, message } = await failureOf(stream());
      assert.equal(code, "UNSUPPORTED");
      assert.match(message, expected);
      return { exact: false };
    });
  }

  test("a login counts at once, and the live list replaces the table once there is one", async ({
    dsh,
    home,
    stream,
  }) => {
    steer(home, { catalogDown: true });
    assert.equal((await stream()).reason.kind, "stop");
    steer(home, {});
    const logInAgain = () => write(`${home.dir}/.qoder-cn/.auth/user`, "made up");
    await pickerShows(dsh, "qoder", logInAgain, (ids) => ids.length !== 17);
    assert.deepEqual(await listed(dsh, "qoder-byok"), ["default", "mine", "acme/coder"]);
  });
});
