// What Qoder's own programs can confirm without an account.
import assert from "node:assert/strict";
import { createRequire } from "node:module";
import { join } from "node:path";
import { describe, it } from "node:test";
import { fakeCli, installAs, qoder, recorded, steer } from "./backends/qoder.mjs";
import { binary, root, run, toolBin } from "./support/home.mjs";
import { startModel } from "./support/model.mjs";
import { PROBE, stage } from "./support/stage.mjs";

describe("The real Qoder CLI, logged out", () => {
  const { test } = stage({ ...qoder, setUp: () => ({ path: [toolBin("qoder")] }) });

  test("a step is MISSING_CREDENTIAL, and names the login", async ({ stream }) => {
    const { code, message } = (await stream()).reason.failure;
    assert.deepEqual(
      [code, message],
      [
        "MISSING_CREDENTIAL",
        "Qoder: Not logged in. Run `dsh-llmd login qoder` in a terminal, which starts `qodercli login`.",
      ],
    );
    return { exact: false };
  });

  test("doctor reports a tested version and no credential", async ({ home }) => {
    // With no CLI ready, its status is 1.
    const { stdout } = await run(binary, ["doctor", "--json"], { env: home.env }).catch(
      (failed) => failed,
    );
    const { tested, credential } = JSON.parse(stdout).sections.find(({ id }) => id === "qoder");
    assert.deepEqual([tested, credential], [true, null]);
  });
});

describe("The real Qoder CLI, up to its own login check", () => {
  const setUp = ({ dir }) => ({
    path: [installAs("qodercli", join(fakeCli, "../relay.mjs"), dir)],
    env: { REAL_QODER: join(toolBin("qoder"), "qodercli") },
  });
  const { test } = stage({ ...qoder, setUp }, { prepare: (home) => steer(home, {}) });

  test("it takes our session recipe and our tools, and its refusal is MISSING_CREDENTIAL", async ({
    home,
    stream,
  }) => {
    const tools = [
      PROBE,
      { ...PROBE, name: "read", description: "A long description. ".repeat(500) },
    ];
    const { code, message } = (await stream({ tools, maxTokens: 4321 })).reason.failure;
    assert.deepEqual(
      [code, /Authentication required/.test(message)],
      ["MISSING_CREDENTIAL", true],
      message,
    );
    const { servers } = recorded(home).find(({ response }) => response?.request_id === "status")
      .response.response;
    assert.deepEqual(
      servers.map(({ name, status }) => [name, status]),
      [["dsh-host", "connected"]],
    );
    assert.deepEqual(
      servers[0].tools.map(({ name, description }) => [name, description]),
      tools.map(({ name, description }) => [`mcp__dsh-host__${name}`, description]),
    );
    return { exact: false };
  });
});

describe("Qoder's SDK", () => {
  it("drives the fake through a tool round", { timeout: 60_000 }, async (t) => {
    const sdk = await import(
      join(root, ".tools/qoder-sdk/node_modules/@qoder-ai/qoder-agent-sdk/dist/index.js")
    );
    const { z } = createRequire(join(root, ".tools/qoder-sdk/"))("zod");
    const replies = [
      { calls: [{ name: "echo", args: { text: "ping" } }] },
      { text: "It said pong." },
    ];
    const model = await startModel(() => replies.shift());
    t.after(model.close);
    const env = { ...process.env, FAKE_QODER_MODEL_URL: model.url };
    const daemon = await sdk.startDaemon({
      auth: sdk.qodercliAuth(),
      pathToQoderCLIExecutable: fakeCli,
      env,
    });
    t.after(() => daemon.stop());

    const answer = async ({ text }) => ({ content: [{ type: "text", text: `pong for ${text}` }] });
    const echo = sdk.tool("echo", "Echoes.", { text: z.string() }, answer, {
      exposedName: "echo",
      alwaysLoad: true,
    });
    const options = {
      daemon,
      tools: [],
      systemPrompt: "The system prompt.",
      includePartialMessages: true,
      mcpServers: { "dsh-host": sdk.createSdkMcpServer({ name: "dsh-host", tools: [echo] }) },
      canUseTool: async (_, updatedInput) => ({ behavior: "allow", updatedInput }),
      resolveModel: () => ({ model: "dmodel" }),
    };
    const messages = await Array.fromAsync(sdk.query({ prompt: "Say ping.", options }));
    assert.equal(messages.find(({ type }) => type === "result").result, "It said pong.");
    assert.equal(messages.map(({ event }) => event?.delta?.text ?? "").join(""), "It said pong.");
    const { model: id, system, items } = model.requests[1];
    assert.deepEqual(
      [id, system, items.at(-1).text],
      ["dmodel", "The system prompt.", "pong for ping"],
    );
  });
});
