// The other ways into current DSH, and older versions of it.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { describe, it } from "node:test";
import { claudeCode } from "./backends/claude-code.mjs";
import { conversations } from "./scenarios/conversations.mjs";
import { imagesIn, reading } from "./scenarios/images.mjs";
import { binary, write } from "./support/home.mjs";
import { dsh010, dsh015 } from "./support/hosts.mjs";
import { blackPng, png } from "./support/png.mjs";
import { probe, stage } from "./support/stage.mjs";
import { newUser } from "./support/user.mjs";

async function userOf(t, profile) {
  const user = await newUser(t, claudeCode);
  await user.ok(binary, ["install", "--profile", profile]);
  user.configure();
  write(join(user.project, "notes.txt"), "eleven zebras");
  return user;
}

describe("current DSH", () => {
  it("runs a task through the Python SDK", async (t) => {
    const user = await userOf(t, "sdk");
    const program = `from deepseek_harness import DeepSeekHarness
with DeepSeekHarness(provider="claude-code", model="default") as harness:
    print(harness.run("What does notes.txt say?").final_response)`;
    assert.match(await user.ok(join(user.host.bin, "python"), ["-c", program]), /eleven zebras/);
  });

  it("runs a task through the acp profile", async (t) => {
    const user = await userOf(t, "acp");
    write(join(user.dshHome, "profiles/acp/cordis.patch.yml"), [
      { id: "acp", config: { provider: "claude-code", model: "default" } },
    ]);
    const dsh = spawn(user.dshProgram, ["--profile", "acp"], {
      env: user.env,
      cwd: user.project,
      stdio: ["pipe", "pipe", "inherit"],
    });
    t.after(() => dsh.kill());
    const lines = createInterface({ input: dsh.stdout })[Symbol.asyncIterator]();
    let answer = "";
    async function call(method, params) {
      dsh.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", id: method, method, params })}\n`);
      for (;;) {
        const { id, result, error, params } = JSON.parse((await lines.next()).value);
        assert.ifError(error);
        if (id === method) return result;
        if (params?.update?.sessionUpdate === "agent_message_chunk")
          answer += params.update.content.text;
      }
    }
    await call("initialize", { protocolVersion: 1, clientCapabilities: {} });
    const { sessionId } = await call("session/new", { cwd: user.project, mcpServers: [] });
    const { stopReason } = await call("session/prompt", {
      sessionId,
      prompt: [{ type: "text", text: "What does notes.txt say?" }],
    });
    assert.equal(stopReason, "end_turn");
    assert.match(answer, /eleven zebras/);
  });
});

/** What has to hold on a DSH that neither offloads images nor has a volatile config. */
function beforeVersion02(stage) {
  const { script, test } = stage;

  test("images that a server refuses are left out, now and in later turns", async () => {
    const shown = [png(), png()];
    script(
      { calls: reading(stage.home, shown) },
      { error: { status: 413, body: {} } },
      { text: "One is left." },
      { text: "Still one." },
    );
    const chat = await stage.chat();
    assert.equal((await chat.say("Look.")).text, "One is left.");
    assert.equal((await chat.say("Again.")).text, "Still one.");
    assert.deepEqual(
      [imagesIn(stage.views[3]), stage.plans().at(-1)],
      [[shown[1].toString("base64")], "warm"],
    );
    return { exact: false };
  });

  test("the section of settings.yaml that the cards point to counts, also when it is edited", async () => {
    const listed = () =>
      stage.dsh.run(async ({ ctx }) =>
        (await ctx.llm.listModels("claude-code")).map(({ id }) => id),
      );
    write(
      join(stage.home.env.DSH_HOME, "settings.yaml"),
      "\ufeffllmd:\r\n  claudeCode:\r\n    include: [opus]\r\n    useApiKey: true\r\n",
    );
    await stage.restart();
    assert.deepEqual(await listed(), ["opus"]);
    const updated = once(stage.dsh, "adapters-updated");
    await stage.dsh.run(({ ctx }) =>
      ctx.get("settings").update("llmd", { claudeCode: { include: ["haiku"] } }),
    );
    await updated;
    assert.deepEqual(await listed(), ["haiku"]);
  });
}

describe("DSH 0.1.0, with its stream checker on", () => {
  const shared = stage(claudeCode, { host: dsh010 });
  conversations(shared);
  beforeVersion02(shared);
});

describe("DSH 0.1.5", () => {
  const shared = stage(claudeCode, { host: dsh015 });

  shared.test(
    "tool rounds stay warm, also with images that have to be fitted",
    async ({ script, chat, home, plans, views }) => {
      script(
        { calls: [probe("x")] },
        { calls: reading(home, [png(1175), blackPng(2560, 1440)]) },
        { text: "Done." },
      );
      assert.equal((await (await chat()).say("Go.")).text, "Done.");
      assert.deepEqual([plans(), imagesIn(views[2]).length], [["New", "warm", "warm"], 2]);
      return { exact: false };
    },
  );

  beforeVersion02(shared);
});
