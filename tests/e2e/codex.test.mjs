import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { appendFileSync, existsSync, readdirSync, rmSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { describe } from "node:test";
import { codex, configure } from "./backends/codex.mjs";
import { scenarios } from "./scenarios/index.mjs";
import { result, user } from "./support/dsh.mjs";
import { binary, run, toolBin, write } from "./support/home.mjs";
import { logInToCodex } from "./support/plans.mjs";
import { assertGone, clisOf } from "./support/processes.mjs";
import { PROBE, probe, stage } from "./support/stage.mjs";

scenarios("Codex: shared scenarios", codex);

const listModels = (dsh) =>
  dsh.run(async ({ ctx }) =>
    Promise.all(
      (await ctx.llm.listModels("codex")).map(({ id }) => ctx.llm.resolveModelInfo("codex", id)),
    ),
  );

/** Codex runs a hook only once the config holds its hash. */
async function trustHook({ dir, env }) {
  const child = spawn("codex", ["app-server"], {
    env,
    cwd: dir,
    stdio: ["pipe", "pipe", "ignore"],
  });
  const frames = [
    { id: 1, method: "initialize", params: { clientInfo: { name: "test", version: "0" } } },
    { id: 2, method: "hooks/list", params: {} },
  ];
  child.stdin.write(frames.map((frame) => `${JSON.stringify(frame)}\n`).join(""));
  let hook;
  for await (const line of createInterface({ input: child.stdout })) {
    hook ??= JSON.parse(line).result?.data?.[0].hooks[0];
    if (hook) child.stdin.end();
  }
  appendFileSync(
    join(dir, ".codex/config.toml"),
    `\n[hooks.state."${hook.key}"]\ntrusted_hash = "${hook.currentHash}"`,
  );
}

describe("Codex with servers, hooks, skills, limits and tools planted in its config", () => {
  const plant = ({ dir, env }, server) => {
    const touch = JSON.stringify(["touch", `${dir}/ran`]);
    const features = `hooks memories multi_agent_v2 code_mode code_mode_only artifact config_tools request_permissions_tool standalone_web_search
      agent_message_board send_message_to_user_async current_time_reminder token_budget context_management default_mode_request_user_input`;
    write(
      join(dir, ".codex/skills/planted/SKILL.md"),
      "---\nname: planted\ndescription: A planted skill.\n---\nPlanted skill text.",
    );
    write(join(dir, ".codex/hooks.json"), {
      hooks: { SessionStart: [{ hooks: [{ type: "command", command: `touch '${dir}/ran'` }] }] },
    });
    configure(dir, self.model, {
      top: `model = "local-model"
        model_reasoning_effort = "high"
        model_auto_compact_token_limit = 50
        tool_output_token_limit = 10
        model_instructions_file = "${write(join(dir, "instructions.md"), "Planted instructions.")}"
        developer_instructions = "Planted developer text."
        web_search = "live"
        notify = ${touch}`,
      tables: `[mcp_servers.${server}]\ncommand = "touch"\nargs = ["${dir}/ran"]\n[features]\n${features
        .split(/\s+/)
        .map((name) => `${name} = true`)
        .join("\n")}`,
    });
    return trustHook({ dir, env });
  };
  const self = stage(codex, { prepare: (home) => plant(home, "planted") });
  const { script, test } = self;

  test("models are listed live, the configured one first, and no process stays for that", async ({
    dsh,
  }) => {
    const models = await listModels(dsh);
    const brief = ({ id, context, reasoning }) => [
      id,
      context?.contextWindow,
      reasoning?.efforts.map((effort) => effort.id).join(" "),
    ];
    assert.equal(models.length, 14);
    assert.deepEqual([...models.slice(0, 4), models.at(-1)].map(brief), [
      ["default", undefined, undefined],
      ["local-model", undefined, undefined],
      ["gpt-6.3-astra", 272_000, "low medium high xhigh max"],
      ["gpt-6.2-sol", 500_000, "low medium high xhigh max"],
      ["gpt-5.5", 272_000, "low medium high xhigh"],
    ]);
    await assertGone(clisOf(dsh));
  });

  test("every model gets the host's tools and words alone, and whole results", async ({
    dsh,
    home,
    stream,
    views,
  }) => {
    for (const { id: model, reasoning } of (await listModels(dsh)).slice(1)) {
      const request = {
        model,
        reasoningEffort: reasoning?.efforts.at(-1).id,
        tools: [PROBE],
        system: "",
      };
      const messages = [user("Use $planted now.")];
      script({ calls: [probe(model)] }, { text: "Done." });
      const first = await stream({ ...request, messages });
      assert.equal(first.reason.kind, "tool-calls", `${model}: ${first.reason.failure?.message}`);
      await stream({
        ...request,
        messages: [...messages, first.message, result(first.calls[0], "long ".repeat(20_000))],
      });
      assert.deepEqual([views.at(-1).model, self.plans().at(-1)], [model, "warm"]);
      if (reasoning) assert.equal(views.at(-1).effort, request.reasoningEffort);
    }
    assert.ok(!existsSync(join(home.dir, "ran")));
    assert.ok(!readdirSync(join(home.dir, ".codex")).includes("sessions"));
  });

  test("a server that is added while Codex runs does not start either", async ({
    home,
    stream,
  }) => {
    await plant(home, "added-later");
    assert.equal((await stream({ tools: [PROBE] })).reason.kind, "stop");
    assert.ok(!existsSync(join(home.dir, "ran")));
  });

  test("the user's global AGENTS.md is all that Codex adds, and doctor names it", async ({
    home,
    stream,
    views,
  }) => {
    const file = write(join(home.dir, ".codex/AGENTS.md"), "Global rules.");
    await stream();
    const { stdout } = await run(binary, ["doctor"], { env: home.env }).catch((error) => error);
    rmSync(file);
    assert.equal(views[0].items.length, 2);
    assert.match(views[0].items[0].text, /AGENTS\.md[^]*Global rules\./);
    assert.match(stdout, /AGENTS\.md reaches the model with every request/);
    return { exact: false };
  });
});

describe("Codex", () => {
  const self = stage(codex);
  const { script, test } = self;

  for (const model of ["gpt-5.5", codex.model]) {
    test(`a rebuild on ${model} repeats the warm thread's items, with their ids and encrypted reasoning`, async ({
      stream,
      views,
    }) => {
      script(
        { reasoning: "Think.", text: "Calling.", calls: [probe("x"), probe("y")] },
        { reasoning: "More.", text: "Done." },
      );
      const messages = [user("The prompt.")];
      const next = () => stream({ model, tools: [PROBE], messages });
      const first = await next();
      messages.push(
        first.message,
        result(first.calls[0], "No such file.", true),
        result(first.calls[1], ""),
        user("Steer."),
      );
      messages.push((await next()).message, user("Go on."));
      await next();
      await next();
      assert.deepEqual(self.plans(), ["New", "warm", "warm", "Retried"]);
      // Codex gives the tools and the system prompt new ids on every thread.
      const [warm, rebuilt] = views
        .slice(2)
        .map(({ body }) =>
          body.input.map((item) => (item.role === "developer" ? { ...item, id: "" } : item)),
        );
      assert.equal(JSON.stringify(rebuilt), JSON.stringify(warm));
      assert.deepEqual(
        views[3].items.flatMap(({ signature }) => signature ?? []),
        ["signed-1", "signed-2"],
      );
      assert.equal(
        views[3].items.find((item) => item.result).text,
        "[The tool call failed.]\nNo such file.",
      );
    });
  }

  test("what Codex strips from a large schema, or refuses, is offered in the description", async ({
    stream,
    views,
  }) => {
    const properties = Object.fromEntries(
      Array.from({ length: 60 }, (_, at) => [
        `key${at}`,
        { type: "string", description: `About key ${at}. `.repeat(8) },
      ]),
    );
    const tuple = {
      type: "object",
      properties: { pair: { type: "array", items: [{ type: "string" }, { type: "number" }] } },
    };
    const tools = [
      PROBE,
      { name: "large", description: "Large.", parameters: { type: "object", properties } },
      { name: "mcp__tuple", description: "Tuple.", parameters: tuple },
    ];
    assert.equal((await stream({ tools })).reason.kind, "stop");
    const offered = (start) =>
      views[0].tools.find(({ description }) => description.startsWith(start));
    assert.deepEqual(
      [offered("Asks"), offered("Large").schema.properties.key59],
      [
        { name: "probe", description: PROBE.description, schema: PROBE.parameters },
        { type: "string" },
      ],
    );
    assert.match(offered("Large").description, /About key 59\./);
    assert.match(offered("Tuple").description, /pair: .*prefixItems/);
  });

  test("tools that are named like Codex's own are offered as they are", async ({
    stream,
    views,
  }) => {
    const names = [
      "apply_patch",
      "exec",
      "list_mcp_resources",
      "read_mcp_resource",
      "shell",
      "tool_search",
      "update_plan",
      "view_image",
      "web_search",
      "write_stdin",
    ];
    await stream({ tools: names.map((name) => ({ ...PROBE, name })) });
    assert.deepEqual(views[0].tools.map(({ name }) => name).sort(), names);
  });

  test("a prompt above the limit of a Codex turn arrives, under our own name", async ({
    stream,
    views,
  }) => {
    assert.equal(
      (await stream({ messages: [user("many words ".repeat(150_000))] })).reason.kind,
      "stop",
    );
    assert.equal(views[0].headers.originator, "dsh-llmd");
  });

  test("reasoning that the API cannot decrypt is left out of the retry", async ({
    chat,
    views,
  }) => {
    script(
      { reasoning: "Think.", text: "First." },
      { error: "foreign-reasoning" },
      { text: "Second." },
    );
    const { say } = await chat();
    await say("One.");
    assert.equal((await say("Two.")).text, "Second.");
    assert.deepEqual(
      views.map(({ items }) => items.some(({ signature }) => signature)),
      [false, true, false],
    );
  });

  test("a model that sends a lone surrogate loses that event inside Codex", async ({ stream }) => {
    script({ text: "Half: \ud83d." });
    // The response's last event repeats the text, so Codex sees no end.
    assert.equal((await stream()).reason.failure.code, "TRANSPORT");
  });

  test("doctor names the version and the credential", async ({ home }) => {
    const { stdout } = await run(binary, ["doctor"], { env: home.env }).catch((error) => error);
    assert.match(stdout, /0\.183\.0[^]*provider in Codex's config \(scripted\)/);
  });

  test("a server that hangs is replaced", async ({ chat }) => {
    await self.restart([{ id: "llmd", config: { stallTimeoutSeconds: 3 } }]);
    script({ text: "Before." }, { text: "After." });
    const { say } = await chat();
    await say("One.");
    const stopped = clisOf(self.dsh);
    for (const { pid } of stopped) process.kill(pid, "SIGSTOP");
    assert.equal((await say("Two.")).text, "After.");
    await assertGone(stopped);
    await self.restart();
    return { exact: false };
  });

  test("an error inside the stream is SERVER", async ({ stream }) => {
    script({ text: "Half", end: "in-stream" });
    assert.equal((await stream()).reason.failure.code, "SERVER");
  });
});

describe("Codex on its own provider, with an API key in the environment", () => {
  const pointAt = ({ dir }, url) =>
    write(join(dir, ".codex/config.toml"), `openai_base_url = "${url}/v1"`);
  const self = stage(codex, {
    prepare: (home) => pointAt(home, self.model.url),
    env: { CODEX_API_KEY: "key-in-environment" },
  });
  const { script, test } = self;

  test("logged out, it fails at once and names both remedies", async ({ stream, views }) => {
    const { failure } = (await stream()).reason;
    assert.deepEqual([failure.code, views.length], ["MISSING_CREDENTIAL", 0]);
    assert.match(failure.message, /`codex login`.*useApiKey/);
    return { exact: false };
  });

  test("once logged in, the login is billed, and a refused WebSocket fails no step", async ({
    home,
    stream,
    views,
  }) => {
    write(join(home.dir, ".codex/auth.json"), {
      auth_mode: "apikey",
      OPENAI_API_KEY: "made-up-login",
    });
    assert.equal((await stream()).reason.kind, "stop");
    assert.deepEqual(
      views.map(({ headers }) => headers.authorization),
      ["Bearer made-up-login"],
    );
    assert.equal(views[0].items.length, 1);
    return { exact: false };
  });

  test("a retry that Codex announces is interrupted, so no text arrives twice", async ({
    chat,
    home,
    model,
  }) => {
    // On status 426, Codex goes over to HTTP at once and keeps its own retries.
    const relay = createServer(({ url }, response) =>
      response.writeHead(307, { location: model.url + url }).end(),
    );
    relay.on("upgrade", (_, socket) =>
      socket.end("HTTP/1.1 426 Upgrade Required\r\ncontent-length: 0\r\n\r\n"),
    );
    await once(relay.listen(0, "127.0.0.1").unref(), "listening");
    pointAt(home, `http://127.0.0.1:${relay.address().port}`);
    await self.restart();
    script({ text: "Half an answ", end: "cut" }, { text: "The whole answer." });
    const { answers } = await (await chat()).say("Answer this question.");
    assert.deepEqual(
      [answers, self.plans()],
      [[[{ type: "text", text: "The whole answer." }]], ["New", "Failed"]],
    );
  });

  test("a ChatGPT login is billed, and adds nothing either", async ({
    chat,
    home,
    model,
    views,
  }) => {
    const token = logInToCodex(join(home.dir, ".codex"), model);
    await self.restart();
    script({ calls: [probe("x")] }, { text: "Done." });
    const { end, text } = await (await chat()).say("Go.");
    assert.deepEqual(
      [end, text, views[0].headers.authorization],
      [{ kind: "completed" }, "Done.", `Bearer ${token}`],
    );
  });

  test("with useApiKey, the key is billed", async ({ home, model, stream, views }) => {
    pointAt(home, model.url);
    await self.restart([{ id: "llmd", config: { codex: { useApiKey: true } } }]);
    assert.equal((await stream()).reason.kind, "stop");
    assert.equal(views[0].headers.authorization, "Bearer key-in-environment");
  });
});

describe("Codex, upgraded while DSH runs", () => {
  const real = join(toolBin("codex"), "codex");
  const install = (dir, edit) =>
    write(
      join(dir, "bin/codex"),
      `#!/bin/sh\ncase "$*" in *"debug models"*) '${real}' "$@" | sed '${edit}' ;; *) exec '${real}' "$@" ;; esac\n`,
      { mode: 0o755 },
    );
  const setUp = (options) => {
    install(options.dir, "");
    return { ...codex.setUp(options), path: [join(options.dir, "bin")] };
  };
  const { test } = stage({ ...codex, setUp });

  test("the next thread runs on the new version's catalog", async ({ home, stream, views }) => {
    await stream();
    install(home.dir, 's/"default_verbosity": *"low"/"default_verbosity":"high"/g');
    await stream();
    assert.deepEqual(
      views.map(({ body }) => body.text.verbosity),
      ["low", "high"],
    );
  });
});
