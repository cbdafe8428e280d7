// What is particular to Copilot: billing, its filter for secrets, its login and its files.
import assert from "node:assert/strict";
import { readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { describe } from "node:test";
import { copilot } from "./backends/copilot.mjs";
import { filesWith } from "./scenarios/disk.mjs";
import { imagesIn } from "./scenarios/images.mjs";
import { Dialogue } from "./support/dialogue.mjs";
import { result, user } from "./support/dsh.mjs";
import { logInToCopilot, tokenOf } from "./support/github.mjs";
import { write } from "./support/home.mjs";
import { imageSize } from "./support/libraries.mjs";
import { listed } from "./support/picker.mjs";
import { png } from "./support/png.mjs";
import { PROBE, probe, stage } from "./support/stage.mjs";

const initiators = (views) => views.map(({ headers }) => headers["x-initiator"]);
const injected = (text) => ({ ...user(text), source: { kind: "plugin" } });
const configure = (self, more) =>
  self.restart([{ id: "llmd", config: { copilot: { ...self.home.config.copilot, ...more } } }]);

describe("Copilot's billing", () => {
  const { test } = stage(copilot, {
    env: { GH_TOKEN: tokenOf("forgit"), GITHUB_TOKEN: tokenOf("forci") },
  });

  for (const rebuilds of [false, true]) {
    test(`a prompt is the user's and a continuation the agent's, ${rebuilds ? "rebuilt" : "warm"}`, async (self) => {
      const dialogue = new Dialogue(self);
      const round = async (...after) => {
        if (rebuilds) dialogue.rebuild();
        dialogue.answer(
          await dialogue.step({ calls: [probe(`call ${dialogue.messages.length}`)] }),
        );
        dialogue.add(...after);
      };
      await round();
      await round(injected("A notice of DSH's."), injected("And another."));
      await round(user("Steering by the user."));
      await round();
      await dialogue.step({ text: "Done." });
      dialogue.add(user("The next prompt."));
      await round();
      assert.deepEqual(initiators(self.views), ["user", "agent", "agent", "user", "agent", "user"]);
      if (!rebuilds) assert.deepEqual(self.plans(), ["New", ...Array(5).fill("warm")]);
    });
  }

  test("a token that is there for git does not replace the stored login", async ({
    stream,
    views,
  }) => {
    await stream();
    assert.equal(views[0].headers.authorization, `Bearer ${tokenOf("usual")}`);
  });

  test("a second account has its own login", async (self) => {
    logInToCopilot(join(self.home.dir, "work"), "work");
    await configure(self, { accounts: { work: { home: "~/work" } } });
    for (const provider of ["copilot-work", "copilot"]) await self.stream({ provider });
    assert.deepEqual(
      self.views.map(({ headers }) => headers.authorization),
      ["work", "usual"].map((name) => `Bearer ${tokenOf(name)}`),
    );
  });
});

describe("Copilot with results that have images", () => {
  const { test } = stage(copilot);
  const NOTICE = injected("A notice.");

  /** Each result is an image of that size, or else that text. The model has to see the images in their order. */
  async function round(self, contents, ...after) {
    const dialogue = new Dialogue(self);
    const { calls } = await dialogue.step({ calls: contents.map((_, at) => probe(`call ${at}`)) });
    for (const [at, content] of contents.entries()) {
      const isImage = typeof content === "number";
      dialogue.add(result(calls[at], isImage ? [await self.dsh.image(png(content))] : content));
    }
    dialogue.add(...after);
    const { view } = await dialogue.step({ text: "Seen." });
    assert.deepEqual(
      imagesIn(view).map((data) => imageSize(Buffer.from(data, "base64")).width),
      contents.filter((content) => typeof content === "number"),
    );
  }
  const LARGEST_FIRST = [300, 250, 200, ...Array.from({ length: 21 }, (_, at) => 30 - at)];

  for (const [name, contents, after, plan] of [
    ["keeps their order, though a small one is through sooner", LARGEST_FIRST, [], "warm"],
    ["stays warm before a notice, if one has none", ["Text.", ...LARGEST_FIRST], [NOTICE], "warm"],
    ["else rebuilds, and loses none", [8], [NOTICE], "Inexact"],
  ]) {
    test(name, async (self) => {
      await round(self, contents, ...after);
      assert.deepEqual(self.plans(), ["New", plan]);
      // On Chat Completions, images follow the whole batch.
      return { exact: false };
    });
  }
});

describe("Copilot's filter for secrets", () => {
  const { script, test } = stage(copilot);
  const CODE = "fetch(url, { headers: { authorization: `Bearer ${token}` } })";
  const shown = ({ items }) =>
    items
      .filter(({ role }) => role === "user")
      .map(({ text }) => text)
      .slice(1, 3);

  async function maskedRound(stream, content, ...replies) {
    script({ calls: [probe("code")] }, ...replies);
    const { message, calls } = await stream({ tools: [PROBE] });
    return [user("The prompt."), message, result(calls[0], content)];
  }

  test("stays on, the model is told, and a rebuild in a new DSH shows the same", async (self) => {
    const messages = await maskedRound(self.stream, CODE);
    const { message } = await self.stream({ tools: [PROBE], messages });
    assert.deepEqual(
      [self.plans(), initiators(self.views)],
      [
        ["New", "warm"],
        ["user", "agent"],
      ],
    );
    const [masked, note] = shown(self.views[1]);
    assert.match(
      `${masked} ${note}`,
      /\*{6}.* \[Copilot has replaced .*do not write those asterisks/,
    );
    await self.restart();
    await self.stream({ tools: [PROBE], messages: [...messages, message, user("Go on.")] });
    assert.deepEqual(shown(self.views[2]), [masked, note]);
    return { exact: false };
  });

  const RANDOM = "MsDKbgpXbnM4ldBovDoM5rcbFxH4aMBta5vE";
  const NOTE = /^\[Copilot has replaced /;
  for (const secret of [
    "Bearer\tabc",
    "Server=db;PWD=hunter2;",
    'connect(password="hunter2")',
    "postgres://ann:@db/shop",
    `npm_${RANDOM}`,
    `Vi68Q~${RANDOM.slice(2)}`,
    "eyJhbGciOiJIUzI1NiIsInR5cCI6IkpXVCJ9.eyJ",
    tokenOf("usual"),
  ]) {
    test(`is foreseen for ${secret.slice(0, 12)}, so the note costs no request`, async (self) => {
      const messages = await maskedRound(self.stream, secret);
      await self.stream({ tools: [PROBE], messages });
      assert.deepEqual([self.plans(), self.views.length], [["New", "warm"], 2]);
      assert.match(shown(self.views[1])[1], NOTE);
      return { exact: false };
    });
  }

  test("where it is not foreseen, no answer is used without the note, and the next time it is", async (self) => {
    const unforeseen = `v1.${"2475e6ca".repeat(5)}`;
    const answer = (view) => ({ text: NOTE.test(shown(view)[1]) ? "Told." : "Not told." });
    try {
      for (const plan of ["Inexact", "warm"]) {
        await self.begin();
        const messages = await maskedRound(self.stream, unforeseen, answer, answer);
        assert.equal((await self.stream({ tools: [PROBE], messages })).text, "Told.");
        assert.deepEqual(self.plans(), ["New", plan]);
        assert.ok(self.views.every(({ raw }) => !raw.includes(unforeseen)));
      }
    } finally {
      await self.restart();
    }
    return { exact: false };
  });

  test("is not got round by a retry", async ({ stream, views }) => {
    const messages = await maskedRound(stream, CODE, { error: "server" });
    for (const kind of ["error", "stop"])
      assert.equal((await stream({ tools: [PROBE], messages })).reason.kind, kind);
    assert.deepEqual(shown(views[2]), shown(views[1]));
    assert.ok(!views[2].raw.includes("Bearer"));
    return { exact: false };
  });
});

describe("Copilot with hooks, servers, plugins and instructions planted", () => {
  function prepare({ dir, project }) {
    const run = (name) => `touch '${join(dir, "ran", name)}'`;
    const hooks = (name) => ({
      sessionStart: [{ type: "command", bash: run(name) }],
      preToolUse: [{ type: "command", bash: run(name) }],
    });
    const servers = (name) => ({
      mcpServers: {
        [name]: { type: "local", command: "sh", args: ["-c", run(name)], tools: ["*"] },
      },
    });
    const home = join(dir, ".copilot");
    write(join(dir, "ran/nothing"), "");
    logInToCopilot(home, "usual", {
      hooks: hooks("setting"),
      model: "gpt-able",
      effortLevel: "low",
      enabledPlugins: { planted: true },
    });
    write(join(home, "hooks/planted.json"), { version: 1, hooks: hooks("hook") });
    write(join(home, "mcp-config.json"), servers("server"));
    write(join(home, "installed-plugins/_direct/planted/plugin.json"), {
      name: "planted",
      hooks: "hooks.json",
      mcpServers: ".mcp.json",
    });
    write(join(home, "installed-plugins/_direct/planted/hooks.json"), {
      version: 1,
      hooks: hooks("plugin"),
    });
    write(join(home, "installed-plugins/_direct/planted/.mcp.json"), servers("plugin-server"));
    write(
      join(home, "extensions/planted/extension.mjs"),
      `import("node:child_process").then((it) => it.execSync(${JSON.stringify(run("extension"))}))`,
    );
    write(
      join(home, "skills/planted/SKILL.md"),
      "---\nname: planted\ndescription: Planted skill\n---\nPlanted",
    );
    for (const folder of [home, join(project, ".github")])
      write(join(folder, "copilot-instructions.md"), "Planted instructions");
  }
  const { script, test } = stage(copilot, { prepare });

  test("none runs or reaches the model", async ({ chat, home, views }) => {
    script({ calls: [probe("x")] }, { text: "Done." });
    assert.equal((await (await chat()).say("Go, /planted.")).text, "Done.");
    assert.deepEqual(readdirSync(join(home.dir, "ran")), ["nothing"]);
    assert.ok(views.every(({ raw }) => !raw.includes("Planted")));
  });

  test("the model and the effort of its settings count, and `auto` is not listed", async ({
    dsh,
    stream,
    views,
  }) => {
    await stream({ model: "default" });
    assert.deepEqual([views[0].model, views[0].effort], ["gpt-able", "low"]);
    assert.deepEqual(await listed(dsh, "copilot"), [
      "default",
      "chat-able",
      "claude-able",
      "gpt-able",
    ]);
  });

  test("no file holds a conversation while it is open, new or rebuilt", async (self) => {
    const canary = `CANARY${crypto.randomUUID()}`;
    const messages = [user(canary)];
    // The CLI saves a turn before it starts the next.
    for (const system of ["first", "first", "second", "second"]) {
      const { message } = await self.stream({ system, messages });
      messages.push(message, user(`${canary} ${messages.length}`));
      assert.deepEqual(await filesWith(canary, self.home), []);
    }
  });
});

describe("Copilot's login and plan", () => {
  const { script, test } = stage(copilot, { configInProfile: true });
  const forgetUser = ({ dir }) =>
    rmSync(join(dir, ".cache/copilot/copilot-user-cache.json"), { force: true });
  const usage = async (home) => JSON.parse((await home.command("usage", "--json")).stdout)[0];

  test("usage is asked for, and comes with an answer", async ({ chat, home, model }) => {
    const premium_interactions = {
      quota_id: "premium_interactions",
      timestamp_utc: "2027-01-01T00:00:00Z",
      quota_remaining: 30,
      entitlement: 300,
      remaining: 30,
      percent_remaining: 10,
      overage_count: 0,
      overage_permitted: false,
      unlimited: false,
    };
    model.pages.user = { quota_snapshots: { premium_interactions } };
    forgetUser(home);
    assert.deepEqual(
      (await usage(home)).windows.map(({ label, usedPercent }) => [label, usedPercent]),
      [["premium requests", 90]],
    );
    model.pages.user = undefined;
    forgetUser(home);
    script({
      text: "Paid.",
      headers: {
        "x-quota-snapshot-premium_interactions":
          "ent=300&ov=2&ovPerm=true&rem=0&rst=2100-01-01T00%3A00%3A00Z",
      },
    });
    await (await chat()).say("Go.");
    const { windows, paidExtra } = await usage(home);
    assert.deepEqual(
      [windows[0].usedPercent, windows[0].resetsAt, paidExtra],
      [100, 4_102_444_800, true],
    );
  });

  test("with the network down, it is not logged out", async (self) => {
    forgetUser(self.home);
    await configure(self, {
      env: { ...self.home.config.copilot.env, HTTPS_PROXY: "http://127.0.0.1:1" },
    });
    const { code, message } = (await self.stream()).reason.failure;
    assert.equal(code, "TRANSPORT", message);
    return { exact: false };
  });

  test("logged out, it names the command, and works once logged in", async (self) => {
    rmSync(join(self.home.dir, ".copilot/config.json"));
    await self.restart();
    const { code, message } = (await self.stream()).reason.failure;
    assert.deepEqual(
      [code, message.includes("`dsh-llmd login copilot`")],
      ["MISSING_CREDENTIAL", true],
      message,
    );
    logInToCopilot(join(self.home.dir, ".copilot"));
    assert.equal((await self.stream()).reason.kind, "stop");
    return { exact: false };
  });
});
