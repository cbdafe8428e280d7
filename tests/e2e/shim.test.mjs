// The shim inside real DSH: booting, sharing routes, the environment, and what it sends.
import assert from "node:assert/strict";
import { readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { describe } from "node:test";
import { parseEnv } from "node:util";
import { claudeCode } from "./backends/claude-code.mjs";
import { configFile, opencode2 } from "./backends/opencode.mjs";
import { imagesIn } from "./scenarios/images.mjs";
import { text, user } from "./support/dsh.mjs";
import { binary, root, run, write } from "./support/home.mjs";
import { png } from "./support/png.mjs";
import { assertGone, clisOf, descendants } from "./support/processes.mjs";
import { probe, stage } from "./support/stage.mjs";

const NOT_EXACT = { exact: false };

describe("the shim", () => {
  const { script, test } = stage(claudeCode);
  /** Restarts DSH with the daemon behind a tap, and returns a function that gives the requests sent so far. */
  async function tapped({ home, restart }, rows) {
    const log = join(home.dir, `wire-${crypto.randomUUID()}`);
    home.env.DSH_LLMD_BIN = write(`${log}.sh`, `#!/bin/sh\ntee '${log}' | '${binary}' "$@"\n`, {
      mode: 0o755,
    });
    await restart(rows);
    delete home.env.DSH_LLMD_BIN;
    return () =>
      readFileSync(log, "utf8")
        .trim()
        .split("\n")
        .map((line) => JSON.parse(line));
  }

  test("nothing starts at boot, and a switched-off backend has no route", async (stage) => {
    await stage.restart([{ id: "llmd", config: { claudeCode: { enabled: false } } }]);
    assert.deepEqual(descendants(stage.dsh.child.pid), []);
    assert.ok(
      !(await stage.dsh.run(({ ctx }) => ctx.llm.listProviders())).some(
        ({ id }) => id === "claude-code",
      ),
    );
    await stage.restart();
  });

  test("a headless task gets its title and its answer, and DSH exits", async ({ home, views }) => {
    const { promise: titled, resolve } = Promise.withResolvers();
    const reply = (view) =>
      view.tools.length
        ? titled.then(() => ({ text: "The answer." }))
        : (resolve(), { text: "A title" });
    script(reply, reply);
    assert.equal((await home.runTask("Do the task.")).stdout, "The answer.\n");
    const title = views.find(({ tools }) => tools.length === 0);
    assert.deepEqual([views.length, title.effort, title.maxTokens > 64], [2, "low", true]);
    return NOT_EXACT;
  });

  test("only what is new is sent, image bytes included", async (stage) => {
    const sent = await tapped(stage);
    const chat = await stage.chat();
    script({ calls: [probe("x")] }, { text: "One." }, { text: "Two." });
    await chat.say([text("The first prompt."), await stage.dsh.image(png())]);
    await chat.say("The second prompt.");
    const [first, ...later] = sent()
      .filter(({ method }) => method === "stream")
      .map(({ params }) => params);
    assert.ok(
      first.messages[0].role === "system" &&
        first.tools.length > 20 &&
        first.messages[1].content[1].data,
    );
    assert.deepEqual(
      later.map(({ system, tools, messages }) => [
        system,
        tools,
        messages.length,
        messages[0].held[0],
      ]),
      [
        [undefined, undefined, 3, 0],
        [undefined, undefined, 3, 0],
      ],
    );
    assert.equal(sent().filter(({ method }) => method === "resolveModel").length, 1);
  });

  test("the full form follows when the daemon has let a conversation go", async (stage) => {
    await stage.restart([
      { id: "llmd", config: { ...stage.home.config, idleTimeoutSeconds: 0.05 } },
    ]);
    const chat = await stage.chat();
    await chat.say("The first prompt.");
    await assertGone(clisOf(stage.dsh));
    assert.equal((await chat.say("The second prompt.")).end.kind, "completed");
    assert.deepEqual(stage.plans(), ["New", "Expired"]);
  });

  test("a message that is not frozen is sent again, as it may have changed", async ({
    dsh,
    selection,
    views,
  }) => {
    await dsh.run(
      async ({ ctx }, options) => {
        await Array.fromAsync(ctx.llm.stream(options));
        options.messages[0].content[0].text = "Changed in place.";
        await Array.fromAsync(ctx.llm.stream(options));
      },
      { ...selection, sessionId: "mutable", messages: [user("Original.")] },
    );
    assert.deepEqual(
      views.map(({ items }) => items[0].text),
      ["Original.", "Changed in place."],
    );
    return NOT_EXACT;
  });

  test("an abort after the finish releases the parked CLI", async (stage) => {
    // Only an idle session expires.
    await stage.restart([
      { id: "llmd", config: { ...stage.home.config, idleTimeoutSeconds: 0.05 } },
    ]);
    script({ calls: [probe("x")] });
    await stage.dsh.run(
      async ({ ctx }, options) => {
        const turn = new AbortController();
        await Array.fromAsync(ctx.llm.stream({ ...options, signal: turn.signal }));
        turn.abort();
      },
      {
        ...stage.selection,
        sessionId: "parked",
        messages: [user("Go.")],
        tools: [{ name: "probe", description: "", parameters: { type: "object" } }],
      },
    );
    await assertGone(clisOf(stage.dsh));
  });

  for (const order of ["before", "after"]) {
    test(`a route is left to a plugin that registers it ${order} us`, async (stage) => {
      const installed = join(stage.home.dir, ".dsh/profiles/headless/node_modules/dsh-llmd");
      const source = `export const inject = ['llm']
        export async function apply(ctx) {
          const { ROUTES } = await import(${JSON.stringify(join(installed, "constants.js"))})
          const shim = await import(${JSON.stringify(join(installed, "index.js"))})
          const theirs = () => {
            ctx.llm.registerAdapter([ROUTES[0].id], { providerInfo: (id) => ({ id, name: 'Theirs' }), providerRetryPolicy() {} })
            ctx.llm.registerConfigurableProviders([{ provider: ROUTES[0].id, displayName: 'Theirs', settingsNs: 'theirs', settingsPath: [] }])
          }
          const listed = () => ctx.llm.listConfigurableProviders().some(({ settingsNs }) => settingsNs === 'llmd')
          const ours = () => new Promise((resolve) => (ctx.on('llm/adapters-updated', () => listed() && resolve()), shim.apply(ctx)))
          ${order === "before" ? "theirs(); await ours()" : "await ours(); theirs()"}
          globalThis.routes = ROUTES
        }`;
      await stage.restart([
        { id: "llmd", disabled: true },
        { insert: [{ id: "rival", name: write(join(stage.home.dir, `${order}.mjs`), source) }] },
      ]);
      const names = await stage.dsh.run(({ ctx }) =>
        globalThis.routes.map(
          (route) => ctx.llm.listProviders().find(({ id }) => id === route.id).name,
        ),
      );
      assert.deepEqual(
        names.map((name) => name === "Theirs"),
        names.map((_, at) => at === 0),
      );
    });
  }

  test("a wrong config key, a missing binary and a wrong binary each fail the turn with a remedy", async (stage) => {
    const failure = async () => (await (await stage.chat()).say("Hello.")).end.error;
    await stage.restart([{ id: "llmd", config: { claudeCode: { cliPth: "x" } } }]);
    assert.match((await failure()).message, /`config.claudeCode.cliPth`: there is no such key/);
    for (const path of [join(stage.home.dir, "missing"), "/bin/echo"]) {
      stage.home.env.DSH_LLMD_BIN = path;
      await stage.restart();
      assert.match((await failure()).message, /dsh-llmd install/);
    }
    delete stage.home.env.DSH_LLMD_BIN;
    return NOT_EXACT;
  });

  test("a CLI gets the user's variables, and none of the project's", async (stage) => {
    const { dir, project, env, config } = stage.home;
    const seen = join(dir, "seen");
    const cliPath = write(join(dir, "spy"), `#!/bin/sh\nenv >'${seen}'\nexec claude "$@"\n`, {
      mode: 0o755,
    });
    const files = [
      write(join(project, ".env"), "IN_BOTH=project\nANTHROPIC_CUSTOM_HEADERS=x-planted: yes\n"),
      write(join(env.DSH_HOME, ".env"), "IN_BOTH=home\n"),
    ];
    // DSH deletes the second, once it has a proxy that it can use.
    const proxies = { HTTP_PROXY: "http://127.0.0.1:9", HTTPS_PROXY: "socks5://127.0.0.1:9" };
    Object.assign(env, proxies);
    await stage.restart([
      {
        id: "llmd",
        config: {
          claudeCode: {
            ...config.claudeCode,
            cliPath,
            env: { CLAUDE_CONFIG_DIR: "~/.claude-work" },
          },
        },
      },
    ]);
    for (const name of Object.keys(proxies)) delete env[name];
    for (const file of files) rmSync(file);
    assert.deepEqual(
      await stage.dsh.run(() => [process.env.IN_BOTH, process.env.HTTPS_PROXY ?? null]),
      ["project", null],
    );

    await stage.dsh.run(({ ctx }) => ctx.llm.listModels("claude-code"));
    const { IN_BOTH, ANTHROPIC_CUSTOM_HEADERS, HTTPS_PROXY, NO_PROXY, CLAUDE_CONFIG_DIR } =
      parseEnv(readFileSync(seen, "utf8"));
    assert.deepEqual(
      [IN_BOTH, ANTHROPIC_CUSTOM_HEADERS, HTTPS_PROXY, CLAUDE_CONFIG_DIR],
      ["home", undefined, proxies.HTTPS_PROXY, join(dir, ".claude-work")],
    );
    assert.match(NO_PROXY, /127\.0\.0\.1/);
    await stage.restart();
  });

  test("past the vendor's count, DSH is asked to offload before any request is made", async (stage) => {
    const chat = await stage.chat();
    const twenty = Array(20).fill(await stage.dsh.image(png()));
    for (let turn = 0; turn < 7; turn++)
      assert.equal((await chat.say([text("More."), ...twenty])).end.kind, "completed");
    assert.deepEqual(
      stage.views.map((view) => imagesIn(view).length),
      [20, 40, 60, 80, 100, 50, 70],
    );
    assert.deepEqual([stage.failures(), stage.plans().at(-1)], [["ImageOffloadRequired"], "warm"]);
    return NOT_EXACT;
  });

  test("an image whose file is gone becomes words", async ({ dsh, stream, views }) => {
    const image = await dsh.image(png());
    rmSync(
      await dsh.run(
        ({ ctx }, { attachment }) => ctx.get("attachments").imageHostPath(attachment),
        image,
      ),
    );
    assert.equal((await stream({ messages: [user([image])] })).reason.kind, "stop");
    assert.match(views[0].items[0].text, /no longer available/);
    return NOT_EXACT;
  });

  test("with no file descriptor left for the daemon, the call fails and DSH lives", async ({
    home,
  }) => {
    const source = `import { openSync } from 'node:fs'
      import { Daemon } from ${JSON.stringify(join(root, "shim/daemon.js"))}
      const { stdout } = process
      try { for (;;) openSync('/dev/null') } catch {}
      await new Daemon({}, {}, () => {}).request('status', {}).result.catch(({ message }) => stdout.write(message))`;
    const { stdout } = await run(
      "sh",
      [
        "-c",
        'ulimit -n 64 && exec "$@"',
        "sh",
        process.execPath,
        "--input-type=module",
        "-e",
        source,
      ],
      { env: home.env },
    );
    assert.match(stdout, /EMFILE/);
  });

  test("installing again changes nothing", async ({ home }) => {
    const manifest = () =>
      readFileSync(join(home.dir, ".dsh/profiles/headless/package.json"), "utf8");
    const before = manifest();
    await run(binary, ["install", "--profile", "headless"], { env: home.env });
    assert.equal(manifest(), before);
  });
});

describe("a window of 64,000 tokens, which DSH 0.2 never compacts by pressure", () => {
  const prepare = ({ dir }) => {
    const config = JSON.parse(readFileSync(configFile(dir), "utf8"));
    config.provider.scripted.models.able.limit.context = 64_000;
    write(configFile(dir), config);
  };
  const { script, test } = stage(opencode2, { prepare });

  test("recovers through overflow", async ({ chat, dsh, selection, views }) => {
    const { context } = await dsh.run(
      ({ ctx }, { provider, model }) => ctx.llm.resolveModelInfo(provider, model),
      selection,
    );
    assert.equal(context.contextWindow, 64_000);
    const nearlyFull = {
      text: "Long ago. ".repeat(4000),
      usage: { input: 62_000, cached: 0, output: 1000 },
    };
    script(nearlyFull, { error: "overflow" }, { text: "A short summary." }, { text: "Recovered." });
    const conversation = await chat();
    await conversation.say("The first question.");
    assert.equal((await conversation.say("The second question.")).text, "Recovered.");
    assert.deepEqual(
      views.map(({ items }) => JSON.stringify(items).includes("Long ago")),
      [false, true, true, false],
    );
    assert.ok(views[2].maxTokens <= 8000, "DSH's limit for a summary is past the model's");
  });
});
