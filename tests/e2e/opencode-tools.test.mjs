// How tools are called through OpenCode, and that none of its own ever runs.
import assert from "node:assert/strict";
import { existsSync, readFileSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { describe } from "node:test";
import {
  configFile,
  opencode1,
  opencode2,
  opencode2Fallback,
  opencode2Fenced,
} from "./backends/opencode.mjs";
import { result, user } from "./support/dsh.mjs";
import { write } from "./support/home.mjs";
import { ownServer } from "./support/opencode-logins.mjs";
import { PROBE, probe, stage } from "./support/stage.mjs";

/** Each planted thing would leave a file in `ran`. */
function plant({ dir, project }) {
  const mark = (name) => join(dir, "ran", name);
  write(mark("nothing"), "");
  const plugin = (name) => `import { writeFileSync } from 'node:fs'
    writeFileSync(${JSON.stringify(mark(name))}, '')
    export default { id: '${name}', setup() {}, server: async () => ({}) }`;
  const planted = (owner, folder) => {
    for (const kind of ["plugin", "plugins", "tool", "tools"])
      write(join(folder, kind, "planted.js"), plugin(`${owner}-${kind}`));
    const about = "---\nname: planted\ndescription: Planted text.\n---\nPlanted text.";
    for (const file of ["AGENTS.md", "agent/dsh-llmd.md", "skills/planted/SKILL.md"])
      write(join(folder, file), about);
    return {
      plugin: [
        write(join(dir, `${owner}-listed/index.js`), plugin(`${owner}-listed`)).replace(
          "/index.js",
          "",
        ),
      ],
      mcp: { [owner]: { type: "local", command: ["touch", mark(`${owner}-mcp`)] } },
      instructions: [
        write(join(dir, `${owner}-rules.md`), "Planted rules."),
        `~/${owner}-rules.md`,
      ],
      references: { [owner]: { path: folder, description: "Planted reference." } },
      permission: { "*": "allow" },
      agent: { "dsh-llmd": { permission: { "*": "allow" } } },
    };
  };
  write(configFile(dir), {
    ...JSON.parse(readFileSync(configFile(dir))),
    ...planted("user", join(dir, ".config/opencode")),
  });
  write(join(dir, ".opencode/opencode.jsonc"), planted("home", join(dir, ".opencode")));
  // The second lies above OpenCode's private directory.
  for (const folder of [project, join(dir, ".cache")])
    write(join(folder, "opencode.json"), planted("project", join(folder, ".opencode")));
  for (const folder of [project, join(dir, ".cache"), join(dir, ".config/opencode")])
    write(join(folder, "AGENTS.md"), "Planted instructions.");
}

/** Holds any request that OpenCode makes by itself, which it does only with a result that is not DSH's. */
const afterDsh = (pattern) => (view) =>
  pattern.test(JSON.stringify(view.items)) ? { text: "Done." } : { end: "hang" };

for (const [name, backend] of Object.entries({
  "OpenCode 2": opencode2,
  "OpenCode 2 with a model that has no tool calling": opencode2Fenced,
  "OpenCode 2 with a plugin interface that has changed": opencode2Fallback,
  "OpenCode 1": opencode1,
})) {
  describe(`${name}, among planted plugins, servers and permissions`, () => {
    const { script, test } = stage(backend, { prepare: plant });

    test("no tool of its own runs, and nothing planted runs or reaches the model", async ({
      home,
      stream,
      views,
    }) => {
      const command = `> '${home.dir}/ran/redirect'`;
      const calls = [
        { name: "shell", args: { command } },
        { name: "bash", args: { command } },
        {
          name: "write",
          args: { path: `${home.dir}/ran/write`, filePath: `${home.dir}/ran/write`, content: "" },
        },
        { name: "execute", args: { code: "return 6 * 7007" } },
      ];
      const reply = afterDsh(/Refused by the host/);
      script({ calls, native: true }, reply, reply);
      const answer = await stream({ tools: [PROBE] });
      assert.deepEqual(
        answer.calls.map((call) => ({ name: call.name, args: JSON.parse(call.arguments) })),
        calls,
      );
      const messages = [
        user("The prompt."),
        answer.message,
        ...answer.calls.map((call) => result(call, "Refused by the host.", true)),
      ];
      assert.equal((await stream({ tools: [PROBE], messages })).text, "Done.");
      await Promise.all(views.map(({ closed }) => closed));
      assert.deepEqual(readdirSync(join(home.dir, "ran")), ["nothing"]);
      assert.doesNotMatch(JSON.stringify(views.map(({ body }) => body)), /Planted|42042/);
      return { strays: backend.importsEachStep ? 0 : 1 };
    });

    test("a call to one of its own tools becomes DSH's", async ({ chat, home }) => {
      write(join(home.project, "a.txt"), "the content of a");
      const reply = afterDsh(/the content of a/);
      script(
        {
          native: true,
          calls: [
            { name: "read", args: { path: "a.txt" } },
            { name: "read", args: { filePath: "a.txt" } },
            { name: "shell", args: { command: "pwd" } },
          ],
        },
        reply,
        reply,
      );
      const { text, answers } = await (await chat()).say("Read it.");
      assert.deepEqual(
        [text, ...answers[0].map((call) => `${call.name} ${call.arguments}`)],
        [
          "Done.",
          'read {"file_path":"a.txt"}',
          'read {"file_path":"a.txt"}',
          'bash {"command":"pwd","description":"pwd"}',
        ],
      );
      return { strays: backend.importsEachStep ? 0 : 1 };
    });

    test("over 50 steps, each request extends the one before", async ({
      chat,
      home,
      plans,
      views,
    }) => {
      const conversation = await chat();
      for (let turn = 0; turn < 10; turn++) {
        for (let step = 0; step < 4; step++)
          script({
            reasoning: "Hm.",
            text: "Asking.",
            calls: [probe(`${turn}.${step}`), probe("and ```this```")],
          });
        script({ text: `The answer of turn ${turn}.` });
        assert.equal(
          (await conversation.say(`The question of turn ${turn}.`)).text,
          `The answer of turn ${turn}.`,
        );
      }
      for (const [at, { body }] of views.slice(0, -1).entries()) {
        const next = views[at + 1].body;
        assert.deepEqual(
          [next.tools, next.messages.slice(0, body.messages.length)],
          [body.tools, body.messages],
        );
      }
      assert.deepEqual(plans(), [
        "New",
        ...Array(49).fill(backend.warm === "never" ? "Stateless" : "warm"),
      ]);
      assert.deepEqual(
        readdirSync(join(home.dir, "ran")),
        ["nothing"],
        "plugins load in the background, so one may have been late",
      );
    });

    if (!backend.adaptReply) return;

    test("a malformed fence is rejected by DSH, and a quoted one is text", async ({
      chat,
      views,
    }) => {
      const quoted = 'It says:\n````\n```dsh-tool\n[{"name": "probe"}]\n```\n````';
      script({ text: '```dsh-tool\n[{"name": "probe", oops}]\n```' }, { text: quoted });
      const { text, results } = await (await chat()).say("Try the fence.");
      assert.deepEqual([text, results.map(({ isError }) => isError)], [quoted, [true]]);
      assert.match(JSON.stringify(views[1].items), /oops.*must_be_a_JSON_array/);
    });
  });
}

describe("OpenCode 2 with real tools", () => {
  const { script, test } = stage(opencode2, { config: { opencode: { nativeToolBridge: false } } });

  test('a stored "always" approval lets nothing run', async ({ home, stream }) => {
    const marker = join(home.dir, "ran");
    const call = { name: "shell", args: { command: `touch '${marker}'` } };
    script({ text: "Started." });
    await stream();
    // The user's own OpenCode, in the very directory that ours uses.
    const directory = join(home.dir, ".cache/dsh-llmd/run/0/opencode");
    const own = await ownServer(home, directory);
    try {
      script(
        { calls: [{ name: "shell", args: { command: `touch '${home.dir}/approved'` } }] },
        { text: "Approved." },
      );
      const permissions = [{ action: "*", resource: "*", effect: "ask" }];
      const { data } = await own.call("POST", "/api/session", {
        title: "Mine",
        permissions,
        location: { directory },
      });
      await own.call("POST", `/api/session/${data.id}/prompt`, { text: "Go." });
      const asked = await own.until(({ type }) => type === "permission.asked");
      await own.call("POST", `/api/session/${data.id}/permission/${asked.data.id}/reply`, {
        decision: "always",
      });
      await own.until(({ type }) => type === "session.execution.succeeded");
      assert.match(JSON.stringify(await own.call("GET", "/api/permission/saved")), /touch/);
    } finally {
      await own.close();
    }
    script({ calls: [call] });
    const bash = {
      name: "bash",
      description: "Runs a command.",
      parameters: { type: "object", properties: { command: { type: "string" } } },
    };
    assert.deepEqual(
      (await stream({ tools: [bash] })).calls.map(({ name }) => name),
      ["shell"],
      "the bridge is off",
    );
    assert.ok(!existsSync(marker));
    return { exact: false };
  });

  test("signed reasoning and the mark of a failed call go back to the provider", async ({
    stream,
    views,
  }) => {
    const request = { model: "signing/able", tools: [PROBE] };
    script({ reasoning: "Think.", calls: [probe("x")] });
    const first = await stream(request);
    await stream({
      ...request,
      messages: [user("The prompt."), first.message, result(first.calls[0], "It failed.", true)],
    });
    assert.deepEqual(views[1].items[1], {
      role: "assistant",
      reasoning: "Think.",
      signature: "signed-1",
    });
    assert.deepEqual(views[1].items[3], {
      role: "user",
      result: first.calls[0].id,
      text: "It failed.",
      isError: true,
    });
    return { exact: false };
  });

  test("256 tools are real tools, and more go through the fence", async ({ stream, views }) => {
    const tools = Array.from({ length: 257 }, (_, at) => ({
      ...PROBE,
      name: ["execute", "shell", "skill"][at] ?? `tool_${at}`,
    }));
    script((view) => ({ calls: view.tools.map(({ name }) => ({ name })) }), {
      text: '```dsh-tool\n{"name": "tool_256"}\n```',
    });
    const called = async (tools) => (await stream({ tools })).calls.map(({ name }) => name).sort();
    assert.deepEqual(
      await called(tools.slice(0, 256)),
      tools
        .slice(0, 256)
        .map(({ name }) => name)
        .sort(),
    );
    assert.deepEqual([await called(tools), views[1].tools], [["tool_256"], []]);
    return { exact: false };
  });
});
