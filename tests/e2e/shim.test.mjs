// The shim inside real DSH: booting, sharing routes, the environment, and what it sends.
import assert from "node:assert/strict";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe } from "node:test";
import { claudeCode } from "./backends/claude-code.mjs";
import { text, user } from "./support/dsh.mjs";
import { binary, root, run, write } from "./support/home.mjs";
import { png } from "./support/png.mjs";
import { assertGone, clisOf, daemonOf, descendants } from "./support/processes.mjs";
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
    assert.ok(first.system && first.tools.length > 20 && first.messages[0].content[1].data);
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
    await stage.restart();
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
    await stage.stream({ sessionId: "parked" });
    assert.deepEqual(stage.plans(), ["New", "Aborted"]);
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
    assert.match((await failure()).message, /`config.claudeCode.cliPth`: unknown key/);
    for (const path of [join(stage.home.dir, "missing"), "/bin/echo"]) {
      stage.home.env.DSH_LLMD_BIN = path;
      await stage.restart();
      assert.match((await failure()).message, /dsh-llmd install/);
    }
    delete stage.home.env.DSH_LLMD_BIN;
    return NOT_EXACT;
  });

  test("the section of settings.yaml that the cards point to counts", async (stage) => {
    const settings = write(
      join(stage.home.dir, ".dsh/settings.yaml"),
      "\ufeffllmd:\r\n  claudeCode:\r\n    include: [opus]\r\n",
    );
    await stage.restart();
    assert.deepEqual(
      (await stage.dsh.run(({ ctx }) => ctx.llm.listModels("claude-code"))).map(({ id }) => id),
      ["opus"],
    );
    write(settings, "{}");
  });

  test("a project's .env reaches neither the daemon nor a CLI", async (stage) => {
    const names = "ANTHROPIC_CUSTOM_HEADERS=x-planted: yes\nCLAUDE_CONFIG_DIR=/nowhere\n";
    writeFileSync(join(stage.home.project, ".env"), names);
    await stage.restart();
    assert.equal(await stage.dsh.run(() => process.env.CLAUDE_CONFIG_DIR), "/nowhere");
    assert.equal((await stage.stream()).reason.kind, "stop");
    assert.ok(
      daemonOf(stage.dsh) && !stage.views[0].headers["x-planted"] && !existsSync("/nowhere"),
    );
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

describe("the shim on dsh-llm 0.1.1", () => {
  const { script, test } = stage(claudeCode, { host: "dsh-next" });

  test("a tool round runs warm through prepareCall", async ({ chat, dsh, plans }) => {
    assert.ok(
      await dsh.run(
        ({ ctx }) =>
          "prepareCall" in Object.getPrototypeOf(ctx.llm.adapters.get("claude-code").adapter),
      ),
    );
    script({ calls: [probe("x")] }, { text: "Done." });
    assert.equal((await (await chat()).say("Go.")).text, "Done.");
    assert.deepEqual(plans(), ["New", "warm"]);
  });
});
