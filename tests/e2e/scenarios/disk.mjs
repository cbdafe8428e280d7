// DSH alone stores conversations. These go past its agent loop, so not even DSH has them on disk.
import assert from "node:assert/strict";
import { once } from "node:events";
import { readdirSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { result, user } from "../support/dsh.mjs";
import { run, write } from "../support/home.mjs";
import { assertGone, descendants, kill } from "../support/processes.mjs";
import { PROBE, probe } from "../support/stage.mjs";

/** The files under HOME and TMPDIR that hold `canary`. TMPDIR also has the homes of other stages. */
export async function filesWith(canary, { dir, env }) {
  const isAHome = (path) => dirname(path) === dirname(dir) && path.includes("home 家 ");
  const temporary = readdirSync(env.TMPDIR).map((name) => join(env.TMPDIR, name));
  const planted = write(join(dir, ".planted/canary"), `\0${canary}`);
  const places = [dir, ...temporary.filter((path) => !isAHome(path))];
  // It fails if a file goes while it looks. The planted one shows that it has looked.
  const { stdout } = await run("grep", ["-rlaF", "--devices=skip", canary, ...places]).catch(
    (failure) => failure,
  );
  rmSync(planted);
  const files = stdout.split("\n").filter(Boolean);
  assert.ok(files.includes(planted), "the search did not work");
  return files.filter((file) => file !== planted);
}

export function disk(stage) {
  const { script, test } = stage;

  /** Puts the canary in every part of a conversation, warm and rebuilt, and leaves that parked on a call. */
  async function converse(canary) {
    const tools = [{ ...PROBE, description: `${canary} description` }];
    const messages = [user(`${canary} prompt`)];
    const steps = [
      { system: "first", isError: true },
      { system: "first", isError: false },
      { system: "first", isError: true },
      { system: "second", isError: false },
    ];
    for (const { system, isError } of steps) {
      script({
        reasoning: `${canary} thought`,
        text: `${canary} answer`,
        calls: [probe(`${canary} argument ${messages.length}`)],
      });
      const step = await stage.stream({ system: `${canary} ${system}`, tools, messages });
      assert.equal(step.calls.length, 1, JSON.stringify(step.reason));
      messages.push(step.message, result(step.calls[0], `${canary} result`, isError));
    }
    return { tools, messages };
  }

  test("after a clean exit, no file in HOME or TMPDIR holds any of a conversation", async () => {
    const canary = `CANARY${crypto.randomUUID()}`;
    await converse(canary);
    const tree = descendants(stage.dsh.child.pid);
    await stage.dsh.stop();
    try {
      await assertGone(tree);
      assert.deepEqual(await filesWith(canary, stage.home), []);
    } finally {
      await stage.restart();
    }
    return { exact: false };
  });

  test("after a crash and the next start, no file in HOME or TMPDIR holds any of a conversation", async () => {
    const canary = `CANARY${crypto.randomUUID()}`;
    const request = await converse(canary);
    script({ text: `${canary} half an answer`, end: "hang" }, { text: "Started again." });
    const other = await stage.chat();
    // The crash ends this request.
    stage.stream({ ...request, sessionId: other.id }).catch(() => {});
    await once(stage.dsh, "delta");

    const tree = [stage.dsh.child, ...descendants(stage.dsh.child.pid)];
    // All stop before any dies, so that none can clean up after another.
    kill(tree, "SIGSTOP");
    kill(tree);
    await stage.restart();
    stage.session = undefined;
    assert.equal((await stage.stream({})).text, "Started again.");
    assert.deepEqual(await filesWith(canary, stage.home), []);
    return { exact: false };
  });
}
