// A second login to a CLI, beside its usual one.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { describe } from "node:test";
import { claudeCode } from "./backends/claude-code.mjs";
import { codex } from "./backends/codex.mjs";
import { opencode1, opencode2 } from "./backends/opencode.mjs";
import { qoder, recorded, steer } from "./backends/qoder.mjs";
import { user } from "./support/dsh.mjs";
import { toolBin, write } from "./support/home.mjs";
import { logIn1, logIn2 } from "./support/opencode-logins.mjs";
import { listed } from "./support/picker.mjs";
import {
  claudeHeaders,
  codexHeaders,
  inSeconds,
  logInToClaude,
  logInToCodex,
} from "./support/plans.mjs";
import { stage } from "./support/stage.mjs";

const HOME = "~/工作 login";
const homeIn = (dir) => join(dir, HOME.slice(2));

const CLIS = [
  {
    backend: claudeCode,
    headers: claudeHeaders,
    setUp({ model }) {
      const env = { ANTHROPIC_BASE_URL: model.url };
      const config = { claudeCode: { env, accounts: { work: { home: HOME, env } } } };
      // A token in the shell is the usual account's, and would beat any folder.
      return { path: [toolBin("claude")], env: { CLAUDE_CODE_OAUTH_TOKEN: "usual" }, config };
    },
    logIn: (dir) => logInToClaude(homeIn(dir), "work"),
    billed: ({ headers }) => headers.authorization.replace("Bearer ", ""),
  },
  {
    backend: codex,
    headers: codexHeaders,
    setUp({ dir, model }) {
      logInToCodex(join(dir, ".codex"), model, "usual");
      return {
        path: [toolBin("codex")],
        config: { codex: { accounts: { work: { home: HOME } } } },
      };
    },
    logIn: (dir, model) => logInToCodex(homeIn(dir), model, "work"),
    billed: ({ headers }) => headers["chatgpt-account-id"],
  },
];

for (const { backend, headers, setUp, logIn, billed } of CLIS) {
  const work = `${backend.route}-work`;
  describe(`Two accounts of ${backend.route}`, () => {
    const { script, test } = stage({ ...backend, setUp }, { configInProfile: true });

    test("logged out, the second fails with its own login command", async ({ stream, views }) => {
      const { code, message } = (await stream({ provider: work })).reason.failure;
      assert.deepEqual([code, views.length], ["MISSING_CREDENTIAL", 0]);
      assert.match(message, new RegExp(`\\(work\\).*\`dsh-llmd login ${work}\``));
      return { exact: false };
    });

    test("each step is billed to its route's login, with spares and shared processes running", async ({
      dsh,
      home,
      model,
      stream,
      views,
    }) => {
      logIn(home.dir, model);
      for (const provider of [backend.route, work, backend.route, work])
        await stream({ provider, sessionId: crypto.randomUUID() });
      assert.deepEqual(views.map(billed), ["usual", "work", "usual", "work"]);
      assert.ok((await listed(dsh, work)).includes("default"));
    });

    test("stored reasoning goes back only to the account that it came from", async ({
      stream,
      views,
    }) => {
      script({ reasoning: "At home.", text: "One." }, { reasoning: "At work.", text: "Two." });
      const messages = [];
      for (const provider of [backend.route, work, backend.route, work]) {
        messages.push(user(`Prompt ${messages.length}.`));
        messages.push((await stream({ provider, messages })).message);
      }
      const signatures = (view) => view.items.flatMap(({ signature }) => signature ?? []);
      const [usual, ofWork] = views.map(({ answer }) => answer[0].signature);
      assert.deepEqual(views.map(signatures), [[], [], [usual], [ofWork]]);
      assert.deepEqual(views.map(billed), ["usual", "work", "usual", "work"]);
      return { exact: false };
    });

    test("each has its own usage", async ({ dsh, home }) => {
      for (const [provider, used] of [
        [backend.route, 11],
        [work, 77],
      ]) {
        script({ text: "Yes.", headers: headers(used, inSeconds(3600)) });
        await (await dsh.chat({ provider, model: "default" })).say("Well?");
      }
      const plans = JSON.parse((await home.command("usage", "--json")).stdout);
      assert.deepEqual(
        plans.map(({ route, windows }) => [route, windows[0].usedPercent]),
        [
          [backend.route, 11],
          [work, 77],
        ],
      );
    });
  });
}

describe("`dsh-llmd login`", () => {
  const setUp = () => ({ path: [toolBin("claude"), toolBin("codex")] });
  const { test } = stage({ ...codex, setUp }, { configInProfile: true });
  const accounts = { work: { home: HOME } };

  test("runs the CLI's own login in the account's folder", async ({ home }) => {
    home.saveConfig({ codex: { accounts } });
    const login = home.command("login", "codex-work", "--", "--with-api-key");
    login.child.stdin.end("made-up-key");
    await login;
    assert.ok(existsSync(join(homeIn(home.dir), "auth.json")));
    assert.ok(!existsSync(join(home.dir, ".codex/auth.json")));
    assert.match(
      (await home.command("login", "claude-code", "--", "--help")).stdout,
      /claude auth login/,
    );
  });

  for (const [why, section, expected] of [
    [
      "a relative folder",
      { codex: { accounts: { work: { home: "work" } } } },
      /codex\.accounts\.work`: `home` must be a full path/,
    ],
    ["no folder", { codex: { accounts: { work: {} } } }, /needs a `home`/],
    [
      "a name that is a path",
      { codex: { accounts: { "../up": accounts.work } } },
      /a name must be/,
    ],
    [
      "a route that exists",
      { qoder: { accounts: { byok: accounts.work } } },
      /route of another account/,
    ],
    [
      "a fallback with no model",
      { fallback: ["codex"] },
      /fallback\[0\]`: must be a route and a model/,
    ],
  ]) {
    test(`\`doctor\` names ${why}`, async ({ home }) => {
      home.saveConfig(section);
      assert.match((await home.command("doctor").catch((failed) => failed)).stdout, expected);
    });
  }
});

for (const [major, backend, logIn] of [
  [2, opencode2, logIn2],
  [1, opencode1, logIn1],
]) {
  describe(`Two accounts of OpenCode ${major}`, () => {
    async function prepare(home) {
      await logIn(home, "usual");
      await logIn({ ...home, env: { ...home.env, XDG_DATA_HOME: homeIn(home.dir) } }, "work");
    }
    const config = { opencode: { accounts: { work: { home: HOME } } } };

    stage(backend, { prepare, config }).test(
      "each step is billed to its route's login",
      async ({ stream, views }) => {
        for (const provider of ["opencode-local", "opencode-local-work", "opencode-local"])
          await stream({ provider });
        assert.deepEqual(
          views.map(({ headers }) => headers.authorization),
          ["Bearer usual", "Bearer work", "Bearer usual"],
        );
      },
    );
  });
}

describe("Two accounts of Qoder", () => {
  const prepare = (home) => {
    write(join(homeIn(home.dir), "settings.json"), {});
    steer(home, {});
  };
  const options = {
    prepare,
    env: { QODER_PERSONAL_ACCESS_TOKEN: "usual" },
    config: { qoder: { accounts: { work: { home: HOME } } } },
  };

  stage(qoder, options).test(
    "each has a process, and the second only its own folder",
    async ({ home, stream }) => {
      for (const provider of ["qoder", "qoder-work"]) await stream({ provider });
      const started = recorded(home).filter(({ type }) => type === "started");
      const logins = new Set(
        started.map(({ env }) => env.QODER_PERSONAL_ACCESS_TOKEN ?? env.QODER_CONFIG_DIR),
      );
      assert.deepEqual([...logins], ["usual", homeIn(home.dir)]);
    },
  );
});
