// What changes while DSH runs: the config, the CLIs, their logins and their models.
import assert from "node:assert/strict";
import { once } from "node:events";
import { mkdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { describe } from "node:test";
import { claudeCode } from "./backends/claude-code.mjs";
import { codex } from "./backends/codex.mjs";
import { configFile, opencode2, userConfig } from "./backends/opencode.mjs";
import { fakeCli, steer } from "./backends/qoder.mjs";
import { write } from "./support/home.mjs";
import { listed, pickerShows } from "./support/picker.mjs";
import { daemonOf } from "./support/processes.mjs";
import { probe, stage } from "./support/stage.mjs";

const NOT_EXACT = { exact: false };

describe("editing the config", () => {
  const both = {
    ...claudeCode,
    setUp: (where) => ({
      ...claudeCode.setUp(where),
      path: [...claudeCode.setUp(where).path, ...codex.setUp(where).path],
    }),
  };
  // The web profile watches its files, and this row makes the headless one do the same.
  const rows = [{ id: "hmr", disabled: false, config: { root: [] } }];
  const { script, test } = stage(both, { configInProfile: true, rows });
  async function edit({ dsh, home }, config) {
    const updated = once(dsh, "adapters-updated");
    home.saveConfig({ ...home.config, ...config });
    await updated;
  }

  test("a running step finishes, the next one has the edit, and other backends stay warm", async (stage) => {
    const edited = await stage.chat();
    const untouched = await stage.dsh.chat({ provider: "codex", model: codex.model });
    const claudeCode = { useApiKey: true, env: { ANTHROPIC_CUSTOM_HEADERS: "x-edited: yes" } };
    const editThenCall = () => edit(stage, { claudeCode }).then(() => ({ calls: [probe("x")] }));
    script({ text: "Before." }, editThenCall, { text: "Done." }, { text: "After." });
    await untouched.say("Begin.");
    const daemon = daemonOf(stage.dsh);
    assert.equal((await edited.say("Work.")).text, "Done.");
    assert.equal((await untouched.say("Go on.")).text, "After.");
    assert.deepEqual(
      stage.views.slice(1, 3).map(({ headers }) => headers["x-edited"]),
      [undefined, "yes"],
    );
    assert.deepEqual(
      [stage.plans(), daemonOf(stage.dsh)],
      [["New", "New", "ConfigChanged", "warm"], daemon],
    );
    return NOT_EXACT;
  });

  test("keys that do not change how a CLI starts apply with no rebuild", async (stage) => {
    await edit(stage, {});
    const chat = await stage.chat();
    await chat.say("Before the edit.");
    const logDir = join(stage.home.dir, "other logs");
    await edit(stage, {
      logDir,
      idleTimeoutSeconds: 500,
      claudeCode: { useApiKey: true, include: ["opus"] },
    });
    assert.deepEqual(await listed(stage.dsh, "claude-code"), ["opus"]);
    await chat.say("After the edit.");
    assert.match(
      readFileSync(join(logDir, "dsh-llmd.log"), "utf8"),
      /step route="claude-code" model="default" input=/,
    );
  });

  test("a backend is switched off and on, and a mistake is mended, with no relaunch", async (stage) => {
    const hasCodex = () =>
      stage.dsh.run(({ ctx }) => [
        ctx.llm.listProviders().some(({ id }) => id === "codex"),
        ctx.llm.listConfigurableProviders().some(({ provider }) => provider === "codex"),
      ]);
    await edit(stage, { codex: { enabled: false }, claudeCode: { cliPth: "x" } });
    assert.deepEqual(await hasCodex(), [false, false]);
    assert.match((await stage.stream()).reason.failure.message, /cliPth`: there is no such key/);
    await edit(stage, {});
    assert.deepEqual(
      [await hasCodex(), (await stage.stream()).reason.kind],
      [[true, true], "stop"],
    );
    return NOT_EXACT;
  });

  test("the section of settings.yaml survives the upgrade to DSH 0.2", async (stage) => {
    const { DSH_HOME } = stage.home.env;
    write(
      join(DSH_HOME, "settings.yaml"),
      "\ufeffllmd:\r\n  claudeCode:\r\n    include: [haiku]\r\n",
    );
    await stage.restart(rows);
    for (let updated; ; await updated) {
      updated = once(stage.dsh, "adapters-updated");
      if ((await listed(stage.dsh, "claude-code")).join() === "haiku") break;
    }
    assert.match(
      readFileSync(join(DSH_HOME, "profiles/headless/cordis.patch.yml"), "utf8"),
      /useApiKey[^]*haiku/,
    );
  });
});

describe("the picker hears of", () => {
  const { test } = stage({
    ...opencode2,
    setUp: (where) => {
      const setUp = opencode2.setUp(where);
      return { ...setUp, env: { ...setUp.env, FAKE_QODER_MODEL_URL: where.model.url } };
    },
  });

  test("a CLI that is installed into a folder that was not there, and then of its login", async ({
    dsh,
    home,
  }) => {
    assert.deepEqual(await listed(dsh, "qoder"), []);
    steer(home, { loggedOut: true });
    const bin = join(home.dir, ".nvm/versions/node/v26.1.0/bin");
    const install = () => {
      mkdirSync(bin, { recursive: true });
      symlinkSync(fakeCli, join(bin, "qodercli"));
    };
    await pickerShows(dsh, "qoder", install, (ids) => ids.includes("auto"));
    assert.deepEqual(await listed(dsh, "qoder-byok"), []);

    const logIn = () => {
      steer(home, {});
      write(join(home.dir, ".qoder/.auth/user"), "made up");
    };
    await pickerShows(dsh, "qoder-byok", logIn, (ids) => ids.length > 0);
  });

  test("a model that is added to a running CLI's settings, which then answers", async ({
    dsh,
    home,
    model,
    stream,
  }) => {
    await stream();
    const config = userConfig(model);
    config.provider.scripted.models.fresh = config.provider.scripted.models.able;
    await pickerShows(
      dsh,
      "opencode-local",
      () => write(configFile(home.dir), config),
      (ids) => ids.includes("scripted/fresh"),
    );
    assert.equal((await stream({ model: "scripted/fresh" })).reason.kind, "stop");
  });
});
