// What DSH does of its own accord: it reviews calls, and follows the model into another directory.
import assert from "node:assert/strict";
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { probe } from "../support/stage.mjs";

export function host(stage) {
  const { backend, script, test } = stage;

  test("Auto review, which asks with a temperature, lets a call run and leaves its session warm", async () => {
    const chat = await stage.chat();
    await stage.dsh.run(
      ({ ctx, agents }, id) =>
        void ctx.get("permissionPresets").set(agents.get(id).agent.session, "auto"),
      chat.id,
    );
    script(
      { calls: [probe("reviewed")] },
      { text: '{"risk":"low","decision":"allow"}' },
      { text: "Done." },
    );
    const { text, results } = await chat.say("Use the tool.");
    assert.deepEqual([text, results[0].content[0].text], ["Done.", "result of reviewed"]);
    if (backend.warm !== "never") assert.deepEqual(stage.plans(), ["New", "Side", "warm"]);
  });

  test("a change of directory rebuilds only a program that works in it", async () => {
    const cd = join(stage.home.project, "elsewhere");
    mkdirSync(cd, { recursive: true });
    script({ calls: [{ name: "working_directory", args: { cd } }] }, { text: "Moved." });
    const { text, results } = await (await stage.chat()).say("Go elsewhere.");
    assert.deepEqual([text, results[0].content[0].text], ["Moved.", cd]);
    // DSH names the new directory in a message after the result.
    const usual = backend.steeringRebuilds ? "Inexact" : "warm";
    const expected = backend.route === "agent-virtualization" ? "SettingsChanged" : usual;
    if (backend.warm !== "never") assert.deepEqual(stage.plans(), ["New", expected]);
  });
}
