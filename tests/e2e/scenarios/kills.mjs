// SIGKILL for the CLI, the daemon and DSH; a frozen CLI; a slow neighbour; and what must not leak.
import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync, readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { setImmediate } from "node:timers/promises";
import {
  assertGone,
  assertGroupsGone,
  clisOf,
  daemonOf,
  descendants,
  kill,
} from "../support/processes.mjs";
import { probe } from "../support/stage.mjs";

export function kills(stage) {
  const { script, test } = stage;
  const killers = {
    "the CLI": () => {
      const clis = clisOf(stage.dsh);
      kill(clis);
      return assertGone(clis);
    },
    "the daemon": () => {
      const daemon = daemonOf(stage.dsh);
      const tree = descendants(daemon.pid);
      kill([daemon]);
      return assertGone([daemon, ...tree]);
    },
  };

  for (const [victim, killIt] of Object.entries(killers)) {
    test(`SIGKILL of ${victim} while streaming, parked and idle: the work goes on, and no tool runs twice`, async () => {
      const chat = await stage.chat();
      let runs = 0;
      stage.dsh.onProbe = () => killIt().then(() => `the result of run ${++runs}`);
      script(
        { text: "Lost words", end: "hang" },
        { calls: [probe("once")] },
        { text: "The first turn is done." },
        { text: "So is the second." },
      );
      const turn = chat.say("Start the first turn.");
      await once(stage.dsh, "delta");
      await killIt();
      const { text, answers, results } = await turn;
      assert.deepEqual(
        [text, answers.length, runs, results[0].isError],
        ["The first turn is done.", 2, 1, false],
      );
      await killIt();
      assert.equal((await chat.say("Start the second turn.")).text, "So is the second.");
    });
  }

  /** The CLI's processes as soon as there are any. A start sends no event, so this looks without a pause. */
  async function startingClis() {
    for (const deadline = Date.now() + 30_000; Date.now() < deadline; await setImmediate()) {
      const clis = daemonOf(stage.dsh) ? clisOf(stage.dsh) : [];
      // A child has the daemon's arguments until it becomes the CLI, and a look at the version is not the start.
      if (clis.length > 0 && !clis.some(({ args }) => /( --version|dsh-llmd --stdio)$/.test(args)))
        return clis;
    }
    assert.fail("no CLI started");
  }

  for (const victim of Object.keys(killers)) {
    test(`SIGKILL of ${victim} while the CLI starts: the turn goes on, and nothing is left`, async () => {
      await stage.restart();
      const killed = Promise.withResolvers();
      // On a busy machine the kill may come late, and the turn must not be over by then.
      const reply = () => killed.promise.then(() => ({ text: "Started after all." }));
      script(reply, reply);
      const turn = (await stage.chat()).say("Start.");
      const clis = await startingClis();
      kill(victim === "the CLI" ? clis : [daemonOf(stage.dsh)]);
      await assertGroupsGone(clis).finally(killed.resolve);
      const { end, text } = await turn;
      assert.deepEqual([end, text], [{ kind: "completed" }, "Started after all."]);
      return { exact: false };
    });
  }

  test("a CLI that freezes is a TIMEOUT, the retry gets an answer, and nothing is left", async () => {
    // The limit covers a CLI's start too, which takes seconds on a busy machine.
    await stage.restart([
      { id: "llmd", config: { ...stage.home.config, stallTimeoutSeconds: 10 } },
    ]);
    const chat = await stage.chat();
    script({ text: "Lost words", end: "hang" }, { text: "Thawed." });
    const turn = chat.say("Freeze.");
    await once(stage.dsh, "delta");
    const frozen = clisOf(stage.dsh);
    kill(frozen, "SIGSTOP");
    const { text } = await turn;
    const failures = stage.failures();
    await stage.restart();
    assert.deepEqual([text, failures], ["Thawed.", ["Timeout"]]);
    await assertGone(frozen);
    return { exact: false };
  });

  if (stage.backend.sharesProcess)
    test("after one conversation has timed out on a frozen process, no other waits for it", async () => {
      await stage.restart([
        { id: "llmd", config: { ...stage.home.config, stallTimeoutSeconds: 10 } },
      ]);
      const first = await stage.chat();
      const second = await stage.chat();
      script(
        { text: "Warm." },
        { text: "Lost words", end: "hang" },
        { text: "Thawed." },
        { text: "At once." },
      );
      await second.say("Begin.");
      const turn = first.say("Freeze.");
      await once(stage.dsh, "delta");
      kill(clisOf(stage.dsh), "SIGSTOP");
      await turn;
      const { text } = await second.say("Go on.");
      const failures = stage.failures();
      await stage.restart();
      assert.deepEqual([text, failures], ["At once.", ["Timeout"]]);
      return { exact: false };
    });

  test("a conversation that hangs or fails does not hold up another", async () => {
    const stuck = await stage.chat();
    const failing = await stage.chat();
    const healthy = await stage.chat();
    script(
      { text: "And then", end: "hang" },
      { error: "auth" },
      { calls: [probe("go on")] },
      { text: "Not held up." },
    );
    const turn = stuck.say("Take for ever.");
    await once(stage.dsh, "delta");
    assert.equal((await failing.say("Fail at once.")).end.kind, "error");
    assert.equal((await healthy.say("Carry on.")).text, "Not held up.");
    await stuck.cancel();
    assert.equal((await turn).end.kind, "aborted");
  });

  test("canaries reach no argv, log or cache; SIGKILL of DSH leaves no process", async () => {
    await stage.restart([{ id: "llmd", config: { ...stage.home.config, logLevel: "trace" } }]);
    const parked = await stage.chat();
    const streaming = await stage.chat();
    script(
      { text: "CANARY said", calls: [probe("CANARY argument")] },
      { calls: [probe("wait")] },
      { text: "CANARY again", end: "hang" },
    );
    await new Promise((resolve) => {
      stage.dsh.onProbe = ({ ask }) => (ask === "wait" ? new Promise(resolve) : "CANARY result");
      parked.say("CANARY prompt").catch(() => {});
    });
    streaming.say("CANARY prompt").catch(() => {});
    await once(stage.dsh, "delta");

    const tree = descendants(stage.dsh.child.pid);
    assert.ok(tree.length >= 3);
    assert.doesNotMatch(tree.map(({ args }) => args).join("\n"), /CANARY/);
    const entries = readdirSync(join(stage.home.dir, ".cache/dsh-llmd"), {
      recursive: true,
      withFileTypes: true,
    });
    for (const file of entries
      .filter((entry) => entry.isFile())
      .map((entry) => join(entry.parentPath, entry.name))) {
      // A CLI's own files lie in a folder that only the user can enter, and go when the daemon does.
      if (!file.includes("/run/")) assert.equal(statSync(file).mode & 0o777, 0o600, file);
      assert.ok(!readFileSync(file).includes("CANARY"), file);
    }

    kill([stage.dsh.child]);
    await assertGone(tree);
    assert.equal(stage.views.length, 3, "a parked CLI asked the model on its way out");
    await stage.restart();
    return { exact: false };
  });
}
