// `dsh-llmd use`, and what `uninstall` and `doctor` make of the defaults.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { globSync, lstatSync, readFileSync, renameSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { describe, it } from "node:test";
import { claudeCode } from "./backends/claude-code.mjs";
import { binary, write } from "./support/home.mjs";
import { dsh010 } from "./support/hosts.mjs";
import { newUser } from "./support/user.mjs";

const patchOf = ({ dshHome }, profile) => join(dshHome, "profiles", profile, "cordis.patch.yml");
const patches = ({ dshHome }) =>
  globSync(join(dshHome, "{.,profiles/*}/cordis.patch.yml"))
    .sort()
    .map((file) => readFileSync(file, "utf8"));
const families = ({ model }) => model.requests.map(({ model }) => model.split("-")[1]).sort();
const lines = ({ findings }) => findings.map(({ level, text }) => `${level} ${text}`).join("\n");

async function installed(t, options) {
  const user = await newUser(t, claudeCode, options);
  user.configure();
  await user.ok(binary, ["install"]);
  return user;
}

/** Sends one prompt as an editor would, and returns why the turn ended. */
async function promptOverAcp(t, { dshProgram, env, project }) {
  const child = spawn(dshProgram, ["acp"], {
    env,
    cwd: project,
    stdio: ["pipe", "pipe", "inherit"],
  });
  const exited = once(child, "exit");
  t.after(() => (child.kill(), exited));
  const replies = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
  async function call(method, params) {
    child.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", id: method, method, params })}\n`);
    for (;;) {
      const { id, result, error } = JSON.parse((await replies.next()).value);
      assert.ifError(error);
      if (id === method) return result;
    }
  }
  await call("initialize", { protocolVersion: 1, clientCapabilities: {} });
  const { sessionId } = await call("session/new", { cwd: project, mcpServers: [] });
  return (await call("session/prompt", { sessionId, prompt: [{ type: "text", text: "Hi." }] }))
    .stopReason;
}

describe("use", () => {
  it("sets the default for headless and acp, and a model for titles, and uninstall takes them back", async (t) => {
    const user = await installed(t);
    const before = patches(user);
    const report = await user.ok(binary, [
      "use",
      "claude-code/sonnet",
      "--titles",
      "claude-code/haiku",
    ]);
    assert.match(
      report,
      /^web: the default model is now claude-code\/sonnet, and was deepseek-official\/.*web.cordis\.patch\.yml$/m,
    );
    assert.deepEqual(user.model.requests, []);

    // A job does not wait for its title, so the answer does.
    const titled = Promise.withResolvers();
    user.reply = async ({ tools }) => (
      tools.length > 0 ? await titled.promise : titled.resolve(),
      { text: "Hello." }
    );
    assert.match(await user.dsh("headless", "hi"), /Hello\./);
    assert.equal(await promptOverAcp(t, user), "end_turn");
    assert.deepEqual(families(user), ["haiku", "sonnet", "sonnet"]);

    const shown = await user.ok(binary, ["use"]);
    assert.match(
      shown,
      /^web +claude-code\/sonnet +claude-code\/haiku\nacp +claude-code\/sonnet +-\n[^]*^ {2}claude-code\/opus$/m,
    );
    assert.match(await user.ok(binary, ["use", "claude-code/sonnet", "-p", "acp"]), /already/);
    assert.match(await user.ok(binary, ["install"]), /default model stays claude-code\/sonnet/);
    assert.match(
      await user.ok(binary, ["uninstall"]),
      /Took the default claude-code\/haiku out of/,
    );
    assert.deepEqual(patches(user), before);
  });

  it("keeps other rows, comments, line ends and a link, and drops the old model's effort", async (t) => {
    const user = await installed(t);
    const text = (keys) =>
      `\ufeff# 我的设置\n- id: tool-web # off\n  disabled: !!js 1 < 2\n\n- id: agent-default-model\n  config:\n${keys}# The end\n`.replaceAll(
        "\n",
        "\r\n",
      );
    const file = patchOf(user, "headless");
    write(file, text("    provider: mine # paid\n    model: old\n    reasoningEffort: max\n"));
    renameSync(file, join(user.dir, "dotfile.yml"));
    symlinkSync(join(user.dir, "dotfile.yml"), file);
    const web = readFileSync(patchOf(user, "web"), "utf8");
    await user.ok(binary, ["use", " claude-code/opus\r", "--profile", "headless"]);
    assert.equal(
      readFileSync(file, "utf8"),
      text('    provider: "claude-code" # paid\n    model: "opus"\n'),
    );
    assert.ok(lstatSync(file).isSymbolicLink());
    assert.equal(readFileSync(patchOf(user, "web"), "utf8"), web);
  });

  it("changes nothing unless every profile can take it", async (t) => {
    const user = await installed(t);
    await user.ok(binary, ["uninstall", "-p", "acp"]);
    write(
      patchOf(user, "sdk"),
      "- id: agent-default-model\n  config: &both { provider: a, model: b }\n- id: other\n  config: *both\n",
    );
    const before = patches(user);
    for (const [args, expected] of [
      [["opus"], /must be a route and a model/],
      [["claude/opus"], /no route "claude".*claude-code/],
      [["claude-code/opsu"], /lists no model "opsu".*opus/],
      [["claude-code/opus", "--titles", "claude-code/hiaku"], /lists no model "hiaku"/],
      [["claude-code/opus", "-p", "acp"], /lacks the plugin/],
      [["claude-code/opus"], /sdk.cordis.patch.yml cannot be changed/],
    ]) {
      const { code, stderr } = await user.llmd(["use", ...args]);
      assert.ok(code > 0);
      assert.match(stderr, expected);
      assert.deepEqual(patches(user), before);
    }
  });

  it("changes the file that decides: the home's patch, or on DSH 0.1.0 settings.yaml", async (t) => {
    const config = { provider: "mine", model: "old" };
    for (const [host, name, content] of [
      [
        undefined,
        "cordis.patch.yml",
        (llmd) => [
          { id: "llmd", config: llmd },
          { id: "agent-default-model", config },
        ],
      ],
      [dsh010, "settings.yaml", () => ({ "agent-default-model": config })],
    ]) {
      const user = await installed(t, { host });
      const file = write(join(user.dshHome, name), content(user.config));
      assert.match(
        (await user.llmd(["use", "claude-code/haiku", "-p", "headless"])).stderr,
        /for every profile/,
      );
      await user.ok(binary, ["use", "claude-code/haiku"]);
      await user.dsh("--profile", "headless", "hi");
      assert.equal(families(user)[0], "haiku");
      assert.match(
        await user.ok(binary, ["uninstall", "-p", "web"]),
        /still sets claude-code\/haiku/,
      );
      await user.ok(binary, ["uninstall"]);
      assert.doesNotMatch(readFileSync(file, "utf8"), /claude-code/);
    }
  });
});

describe("doctor", () => {
  it("names a default that cannot run, and a profile that lacks the plugin", async (t) => {
    const user = await installed(t);
    const first = await user.doctor();
    assert.deepEqual(
      [first.code, first.defaults.findings[0].fix],
      [0, "dsh-llmd use claude-code/default"],
    );

    await user.ok(binary, ["uninstall", "-p", "headless"]);
    const choose = (profile, provider, model) =>
      write(patchOf(user, profile), [{ id: "agent-default-model", config: { provider, model } }]);
    choose("web", "claude-code", "opus");
    choose("headless", "claude-code", "opus");
    choose("sdk", "agent-virtualization", "gone");
    const { code, defaults, profiles } = await user.doctor();
    assert.equal(code, 1);
    assert.match(lines(profiles), /^warning headless: lacks the plugin/m);
    assert.match(
      lines(defaults),
      /^ok web: .*\n.*\nproblem headless: .* lacks the plugin\nproblem sdk: .* no model "gone"/,
    );
    const loggedOut = await user.doctor([], { env: { ANTHROPIC_API_KEY: "" } });
    assert.match(lines(loggedOut.defaults), /^problem web: .*dsh-llmd login claude-code/);
  });

  it("names a proxy that does not answer, without its password", async (t) => {
    const user = await installed(t);
    const env = {
      HTTPS_PROXY: "http://ann:canary@127.0.0.1:1",
      HTTP_PROXY: user.model.url,
      NO_PROXY: "127.0.0.1",
    };
    user.configure({ claudeCode: { ...user.config.claudeCode, env } });
    const found = lines((await user.doctor()).proxies);
    assert.match(found, /^warning HTTPS_PROXY: 127.0.0.1:1 does not answer.*Claude Code/m);
    assert.match(found, /^ok HTTP_PROXY: /m);
    assert.doesNotMatch(found, /canary/);
  });
});
