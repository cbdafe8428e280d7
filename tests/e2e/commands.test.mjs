// `ask`, `models` and `doctor` on the real Claude Code, and finding it.
import assert from "node:assert/strict";
import { once } from "node:events";
import { mkdirSync, readFileSync, realpathSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { describe, it } from "node:test";
import { parseEnv } from "node:util";
import { claudeCode } from "./backends/claude-code.mjs";
import { Dsh } from "./support/dsh.mjs";
import { binary, toolBin, write } from "./support/home.mjs";
import { dsh010 } from "./support/hosts.mjs";
import { newUser } from "./support/user.mjs";

const ESC = "\u001b";
const BARE = { env: { PATH: "/usr/bin:/bin" } };
const claude = realpathSync(join(toolBin("claude"), "claude"));
const fixes = ({ findings }) => findings.flatMap(({ fix }) => fix ?? []);
const texts = ({ findings }) => findings.map(({ text }) => text).join("\n");

function link(target, path) {
  mkdirSync(dirname(path), { recursive: true });
  symlinkSync(target, path);
  return path;
}

async function configured(t) {
  const user = await newUser(t, claudeCode);
  user.configure();
  return user;
}

describe("ask", () => {
  it("answers from the first CLI that is logged in, with the prompt from arguments or stdin", async (t) => {
    const { ok, model } = await configured(t);
    assert.equal(await ok(binary, ["ask", "Say", "hello."]), "Hello there.\n");
    await ok(binary, ["ask", "-m", "claude-code/sonnet", "-e", "low", "--system", "Be brief."], {
      input: "\ufeff你好\r\n",
    });
    await ok(binary, ["ask", "--model", "claude-code", "Review:", "-"], { input: "  the diff" });
    const views = model.requests.map(claudeCode.withoutAdditions);
    assert.deepEqual(
      views.map(({ items }) => items.map(({ text }) => text)),
      [["Say hello."], ["你好"], ["Review:\n\n  the diff"]],
    );
    assert.deepEqual(
      [views[1].model.split("-")[1], views[1].effort, views[1].system, views[1].tools],
      ["sonnet", "low", "Be brief.", []],
    );
  });

  it("shows a model's escape sequences rather than pass them on", async (t) => {
    const user = await configured(t);
    user.reply = () => ({ text: [`a${ESC}`, "]0;title\u0007\u009b2J\rb\n"] });
    assert.equal(await user.ok(binary, ["ask", "x"]), "a␛]0;title␇\ufffd2Jb\n");
  });

  it("streams, and Ctrl-C ends it and the request", async (t) => {
    const user = await configured(t);
    user.reply = () => ({ text: "So far", end: "hang" });
    const asking = user.llmd(["ask", "x"]);
    await once(asking.child.stdout, "data");
    asking.child.kill("SIGINT");
    const { code, stdout, stderr } = await asking;
    assert.deepEqual([code, stdout, stderr], [130, "So far", ""]);
    await user.model.requests[0].closed;
  });

  it("fails with cause and remedy", async (t) => {
    const user = await configured(t);
    user.reply = () => ({ error: "no-credit" });
    for (const [args, expected, options] of [
      [[], /no prompt/],
      [[], /not UTF-8/, { input: Buffer.from([0xff, 0xfe, 0x41, 0]) }],
      [["-m", "gpt", "x"], /no route "gpt".*claude-code/],
      [["-e", "huge", "x"], /no effort "huge".*low, medium/],
      [["-p", "nope", "x"], /no such profile/],
      [["x"], /add credit/],
    ]) {
      const { code, stdout, stderr } = await user.llmd(["ask", ...args], options);
      assert.deepEqual([code > 0, stdout], [true, ""]);
      assert.match(stderr, expected);
    }
    assert.equal(user.model.requests.length, 1);
  });
});

describe("the config", () => {
  it("is the profile's, as Windows editors save it, with expressions and DSH's own .env", async (t) => {
    const { ok, llmd, dshHome, dsh, model } = await newUser(t, claudeCode);
    await ok(binary, ["install", "-p", "headless", "-p", "web"]);
    const yaml =
      "\ufeff- id: llmd\n  config:\n    claudeCode:\n      useApiKey: !!js 1 < 2\n      include: [!!js 'process.env.PICK']\n";
    const file = write(
      join(dshHome, "profiles/headless/cordis.patch.yml"),
      yaml.replaceAll("\n", "\r\n"),
    );
    write(join(dshHome, ".env"), "PICK=haiku\r\n");
    assert.match(await dsh("--profile", "headless", "--dump-config"), /useApiKey/);
    const ids = async (...args) =>
      JSON.parse(await ok(binary, ["models", "claude-code", "--json", ...args])).map(
        ({ id }) => id,
      );
    assert.deepEqual(await ids("--profile", "headless"), ["haiku"]);
    assert.ok((await ids()).length > 1);
    await ok(binary, ["ask", "-p", "headless", "x"]);
    assert.match(model.requests[0].model, /haiku/);

    for (const [text, expected] of [
      ["- id: llmd\n  config: a: b\n", /cordis.patch.yml.*\(2:12\)/],
      ["- { id: llmd, config: { logDir: !!js ctx.x } }", /logDir: ReferenceError/],
      [
        "- { id: llmd, config: { claudeCode: { useAPIKey: true } } }",
        /config.claudeCode.useAPIKey/,
      ],
    ]) {
      write(file, text);
      for (const command of [["models"], ["ask", "x"], ["doctor"]]) {
        const { code, stdout, stderr } = await llmd([...command, "-p", "headless"]);
        assert.equal(code, 1);
        assert.match(stdout + stderr, expected);
      }
    }
  });

  it("on DSH 0.1.0, takes the keys of settings.yaml in place of the row's", async (t) => {
    const { ok, llmd, doctor, configure, dshHome, model } = await newUser(t, claudeCode, {
      host: dsh010,
    });
    await ok(binary, ["install"]);
    configure({ logDir: join(dshHome, "kept"), claudeCode: { exclude: ["haiku"] } });
    const file = write(
      join(dshHome, "settings.yaml"),
      "llmd:\n  claudeCode: { useApiKey: true, include: [haiku] }\n",
    );
    assert.deepEqual(
      JSON.parse(await ok(binary, ["models", "claude-code", "--json"])).map(({ id }) => id),
      ["haiku"],
    );
    await ok(binary, ["ask", "x"]);
    assert.match(model.requests[0].model, /haiku/);
    const report = await doctor();
    assert.match(report.claudeCode.credential, /API key/);
    assert.ok(JSON.stringify(report.usage).includes(join(dshHome, "kept")));

    write(file, "llmd: a: b\n");
    assert.match((await llmd(["models"])).stderr, /settings.yaml, line 1/);
  });

  it("is what current DSH composes: a bundle's list of patches counts, and settings.yaml does not", async (t) => {
    const user = await newUser(t, claudeCode);
    await user.ok(binary, ["install"]);
    write(join(user.dir, "team/package.json"), {
      name: "team",
      version: "1.0.0",
      dsh: { bundle: { patch: ["a.yml", "b.yml"] } },
    });
    write(join(user.dir, "team/a.yml"), []);
    write(join(user.dir, "team/b.yml"), [
      { id: "llmd", config: { claudeCode: { useApiKey: true, include: ["sonnet"] } } },
    ]);
    await user.dsh("plugin", "--profile", "web", "add", `file:${user.dir}/team`);
    write(join(user.dshHome, "settings.yaml"), "llmd:\n  claudeCode: { include: [haiku] }\n");
    const models = JSON.parse(await user.ok(binary, ["models", "claude-code", "--json"]));
    assert.deepEqual(
      models.map(({ id }) => id),
      ["sonnet"],
    );

    write(join(user.dshHome, "settings.yaml.imported"), "llmd:\n  maxSessions: 3\n");
    assert.equal((await user.doctor()).oldPlugins.config.web.maxSessions, 3);
  });

  it("has the values of .env as DSH reads them", async (t) => {
    const { ok, dir, dshHome } = await newUser(t, claudeCode);
    const text = [
      "A=pa$HOME${HOME}",
      String.raw`B="C:\dir\$x\n2"`,
      "C=it's two words # a comment",
      'export D=`"q" \\`',
      "LANG=other",
    ].join("\r\n");
    write(join(dshHome, ".env"), text);
    const record =
      "process.getBuiltinModule('fs').writeFileSync(process.env.HOME + '/seen', JSON.stringify(process.env))";
    write(
      join(dshHome, "cordis.patch.yml"),
      `- id: llmd\n  config:\n    logLevel: !!js ${record}\n`,
    );
    await ok(binary, ["models", "claude-code"]);
    const { A, B, C, D, LANG } = JSON.parse(readFileSync(join(dir, "seen"), "utf8"));
    assert.deepEqual(
      { A, B, C, D, LANG },
      { ...parseEnv(text), A: "pa$HOME${HOME}", LANG: "C.UTF-8" },
    );
  });
});

describe("models", () => {
  it("prints a table or JSON, and asks no model", async (t) => {
    const { ok, model } = await configured(t);
    assert.match(
      await ok(binary, ["models"]),
      /^ROUTE +ID +CONTEXT +EFFORTS +IMAGES +NAME\nclaude-code +default +1000000 +low,medium,high,xhigh,max +yes +Default/,
    );
    const { route, id, contextWindow, efforts, images } = JSON.parse(
      await ok(binary, ["models", "--json"]),
    )[1];
    assert.deepEqual(
      [route, id, contextWindow, efforts[0], images, model.requests],
      ["claude-code", "opus", 1_000_000, "low", true, []],
    );
  });
});

describe("doctor", () => {
  it("leads a new user from nothing to a clean report, without a model request", async (t) => {
    const user = await newUser(t, claudeCode);
    const noGateway = { env: { ANTHROPIC_BASE_URL: "" } };
    const first = await user.doctor([], noGateway);
    assert.deepEqual(
      [first.code, fixes(first.profiles), fixes(first.claudeCode)],
      [1, ["dsh-llmd install"], ["dsh-llmd login claude-code"]],
    );
    assert.match(texts(first.claudeCode), /ANTHROPIC_API_KEY is set.*useApiKey/);
    assert.match((await user.llmd(["ask", "x"], noGateway)).stderr, /claude auth login/);

    await user.ok(binary, ["install"]);
    user.configure();
    const { code, dsh, profiles, claudeCode: cli } = await user.doctor();
    assert.deepEqual(
      [code, dsh.dsh.version, dsh.node.version],
      [0, "0.2.1-rc.2", process.versions.node],
    );
    const plugin = (await user.ok(binary, ["--version"])).trim().split(" ")[1];
    assert.deepEqual(
      profiles.profiles,
      ["web", "acp", "headless", "sdk"].map((name) => ({ name, plugin })),
    );
    assert.deepEqual(
      [cli.path, cli.tested, cli.credential],
      [join(toolBin("claude"), "claude"), true, "API key, billed by use (ANTHROPIC_API_KEY)"],
    );
    assert.deepEqual(user.model.requests, []);
  });

  it("tells a user of the DSH from PyPI to set DSH_HOME, and needs no Node", async (t) => {
    const user = await newUser(t, claudeCode);
    // Stands for a machine with no Node, which this one has in its system folders.
    const node = write(join(user.dir, "no node/node"), "#!/bin/sh\nexit 127", { mode: 0o755 });
    await user.ok(binary, ["install"]);
    write(join(user.dshHome, ".env"), "PAY=yes");
    write(
      join(user.dshHome, "cordis.patch.yml"),
      "- id: llmd\n  config:\n    claudeCode:\n      useApiKey: !!js process.env.PAY === 'yes'",
    );
    const {
      code,
      dsh,
      claudeCode: cli,
    } = await user.doctor([], {
      env: { DSH_HOME: undefined, PATH: `${dirname(node)}:${user.env.PATH}` },
    });
    assert.deepEqual(
      [code, dsh.dsh.version, fixes(dsh)[0]],
      [0, "0.2.1-rc.2", `export DSH_HOME="${user.dshHome}"`],
    );
    assert.match(cli.credential, /API key/);
  });

  it("counts rebuilds and cache hits from the log of a DSH task", async (t) => {
    const user = await configured(t);
    await user.ok(binary, ["install", "-p", "headless"]);
    write(join(user.project, "notes.txt"), "Notes.");
    await user.runTask("Read.", [{ id: "session-title-llm", disabled: true }]);
    const { usage } = await user.doctor();
    const totals = {
      steps: 2,
      warm: 1,
      rebuilt: { New: 1 },
      failed: {},
      inputTokens: 280,
      cacheReadTokens: 80,
      outputTokens: 40,
    };
    assert.deepEqual(usage.routes, { "claude-code": totals });
    assert.match(texts(usage), /28% cache hits/);
  });

  it("--live runs one tool round, and its report has no home, key or model's word", async (t) => {
    const user = await configured(t);
    await user.ok(binary, ["install"]);
    write(join(user.dshHome, "settings.yaml"), "llm-qoder: { cliPath: /canary }");
    assert.match(
      await user.ok(binary, ["doctor", "--live"]),
      /ok +A tool round on claude-code\/default took/,
    );
    assert.equal(user.model.requests.length, 2);

    user.reply = () => ({ text: "canary" });
    const { code, stdout } = await user.llmd(["doctor", "--live"]);
    assert.deepEqual(
      [code, [user.dir, "canary", "scripted", ESC].filter((text) => stdout.includes(text))],
      [1, []],
    );
    assert.match(stdout, /FAIL +A tool round .* did not call the tool/);
    user.reply = () => ({ error: "no-credit" });
    assert.equal((await user.doctor(["--live"])).claudeCode.live.code, "QUOTA");
  });

  it("--live shows no secret that a CLI printed while it failed to start", async (t) => {
    const user = await configured(t);
    const secrets = [
      "ghp_" + "a1B2".repeat(9),
      "opaque-value-of-a-login",
      "sk-ant-" + "oat01-Zy9x".repeat(9),
    ];
    const printed = `GITHUB_TOKEN=${secrets[0]} {"access_token":"${secrets[1]}"} ${"padding ".repeat(80)}${secrets[2]}`;
    const script = `#!/bin/sh\ncat >&2 <<'END'\n${printed}\nEND\nexit 3\n`;
    const cliPath = write(join(user.dir, "failing"), script, { mode: 0o755 });
    user.configure(
      Object.fromEntries(
        ["claudeCode", "codex", "opencode", "qoder"].map((name) => [name, { cliPath }]),
      ),
    );
    await user.ok(binary, ["install"]);
    const { stdout, stderr } = await user.llmd(["doctor", "--live"], {
      env: { ANTHROPIC_API_KEY: "" },
    });
    assert.equal(stdout.match(/GITHUB_TOKEN=\[hidden\]/g).length, 4, stdout);
    for (const secret of secrets) assert.ok(!(stdout + stderr).includes(secret.slice(-10)), stdout);
  });

  it("names an old plugin that owns a route, and prints its settings as a row that DSH takes", async (t) => {
    const user = await configured(t);
    const name = "@someone/dsh-llm-qoder";
    write(join(user.dir, "old/package.json"), {
      name,
      version: "0.1.20",
      dsh: { bundle: { patch: "patch.yml" } },
    });
    write(join(user.dir, "old/patch.yml"), [
      { insert: [{ id: "llm-qoder", name, config: { maxSessions: 2, modelCacheTtlSeconds: 60 } }] },
    ]);
    await user.dsh("plugin", "--profile", "web", "add", `file:${user.dir}/old`);
    await user.ok(binary, ["install"]);
    const saved =
      "llm-qoder:\n  maxSessions: 4\nllm-agent-virtualization:\n  env: { MY_TOKEN: canary }\n  models: [{ id: a, preset: codex }]\n";
    write(join(user.dshHome, "settings.yaml"), saved);

    const { oldPlugins } = await user.doctor();
    assert.deepEqual(fixes(oldPlugins), [`dsh plugin --profile web remove ${name}`]);
    assert.deepEqual(oldPlugins.config.web.qoder, { maxSessions: 4, modelCacheTtlSeconds: 60 });
    const [row] = (await user.llmd(["doctor"])).stdout.match(/^- id: llmd\n.*?\n\n/ms);
    assert.doesNotMatch(row, /canary/);

    write(join(user.dshHome, "cordis.patch.yml"), row);
    await user.dsh(...fixes(oldPlugins)[0].split(" ").slice(1));
    assert.match(
      await user.dsh("--profile", "web", "--dump-config"),
      /useApiKey: true[^]*preset: codex|preset: codex[^]*useApiKey: true/,
    );
    assert.equal((await user.doctor()).oldPlugins, undefined);
  });
});

describe("finding a CLI", () => {
  it("with none installed, each command says what to install and doctor says where it looked", async (t) => {
    const user = await newUser(t, claudeCode);
    // The machine that runs this may have CLIs in its system folders.
    const installed = Object.values(await user.doctor([], BARE)).filter(
      ({ routes, path }) => routes && path,
    );
    user.configure(Object.fromEntries(installed.map(({ id }) => [id, { enabled: false }])));
    const missing = Object.values(await user.doctor([], BARE)).filter(({ searched }) => searched);
    assert.ok(missing.length > 0 && missing.every(({ searched }) => searched.includes("/usr/bin")));
    const { stdout } = await user.llmd(["doctor"], BARE);
    assert.deepEqual(
      stdout.split("\n").filter((line) => line.startsWith(missing[0].title)),
      [`${missing[0].title}: not installed. To get it, run \`${fixes(missing[0])[0]}\`.`],
    );
    for (const command of [["ask", "x"], ["models"]]) {
      const { code, stderr } = await user.llmd(command, BARE);
      assert.deepEqual([code, stderr.includes(`\`${fixes(missing[0])[0]}\``)], [1, true], stderr);
    }
  });

  it("from a bare PATH, a CLI in nvm's newest folder runs on the Node beside it", async (t) => {
    const user = await configured(t);
    const bin = (version) => join(user.dir, ".nvm/versions/node", version, "bin");
    const launcher = `#!/usr/bin/env node\nrequire('child_process').spawn(${JSON.stringify(claude)}, process.argv.slice(2), { stdio: 'inherit' })`;
    write(join(bin("v24.1.0"), "claude"), launcher, { mode: 0o755 });
    link(process.execPath, join(bin("v24.1.0"), "node"));
    for (const broken of [join(bin("v9.0.0"), "claude"), join(user.dir, "system/node")])
      write(broken, "#!/bin/sh\nexit 1", { mode: 0o755 });
    assert.equal(
      await user.ok(binary, ["ask", "x"], { env: { PATH: `${user.dir}/system:/usr/bin:/bin` } }),
      "Hello there.\n",
    );
  });

  it("a CLI that is installed while DSH runs is listed and answers", async (t) => {
    const user = await newUser(t, claudeCode);
    await user.ok(binary, ["install", "-p", "headless"]);
    const cliPath = (await user.doctor([], BARE)).claudeCode.path;
    const dsh = await Dsh.start({ ...user, env: { ...user.env, ...BARE.env } });
    t.after(() => dsh.stop());
    const listed = async () =>
      (await dsh.run(({ ctx }) => ctx.llm.listModels("claude-code"))).length > 0;
    assert.equal(await listed(), cliPath !== undefined);
    link(claude, join(user.dir, ".local/bin/claude"));
    assert.ok(await listed());
    user.reply = () => ({ text: "Found." });
    assert.equal(
      (await (await dsh.chat({ provider: "claude-code", model: "default" })).say("x")).text,
      "Found.",
    );
  });
});

describe("on a terminal", () => {
  it("there is colour and progress, and NO_COLOR turns colour off", async (t) => {
    const user = await configured(t);
    const script =
      process.platform === "darwin"
        ? ["-q", "/dev/null", binary, "doctor"]
        : ["-qc", `'${binary}' doctor`, "/dev/null"];
    const shown = async (env) =>
      (await user.exec("script", script, { env: { TERM: "xterm", ...env } })).stdout;
    const coloured = await shown();
    assert.ok(coloured.includes(`${ESC}[32mok`) && coloured.includes("Checking DSH"), coloured);
    assert.ok(!(await shown({ NO_COLOR: "1" })).includes(`${ESC}[32m`));
  });

  it("bash completes commands from the script", async (t) => {
    const { ok, dir } = await newUser(t, claudeCode);
    write(join(dir, "completions"), await ok(binary, ["completions", "bash"]));
    const complete =
      '. ~/completions; COMP_WORDS=(dsh-llmd doc) COMP_CWORD=1; $(complete -p dsh-llmd | grep -o "_dsh[^ ]*") dsh-llmd doc dsh-llmd; echo $COMPREPLY';
    assert.equal(await ok("bash", ["-c", complete]), "doctor\n");
  });
});
