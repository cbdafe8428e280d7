// Our part of DSH's web UI: the meter, the cards and the plugin's name.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { after, before, describe, it } from "node:test";
import { claudeCode } from "./backends/claude-code.mjs";
import { createHome, root } from "./support/home.mjs";
import { startModel } from "./support/model.mjs";
import {
  bothOnPlans,
  claudeHeaders,
  claudeUsedUp,
  codexUsagePage,
  inSeconds,
} from "./support/plans.mjs";
import { startWeb } from "./support/web.mjs";

const RESET = inSeconds(7200);

function stageWeb({ locale, config, env, saved } = {}) {
  const self = { replies: [] };
  before(async () => {
    self.model = await startModel(
      ({ tools }) => (tools.length > 0 && self.replies.shift()) || { text: "Tidying the tests" },
    );
    self.model.pages.usage = codexUsagePage(23, RESET + 3000);
    self.home = await createHome({ ...claudeCode, setUp: bothOnPlans }, self.model, { env });
    Object.assign(self.home.config.claudeCode, config);
    const rows = [
      { id: "agent-default-model", config: saved ?? { provider: "claude-code", model: "sonnet" } },
    ];
    Object.assign(self, await startWeb(self.home, { locale, rows }));
  });
  after(async () => {
    await self.close?.();
    self.model.close();
  });
  self.meter = (name) => self.page.getByRole("button", { name });
  self.say = (text, ...replies) => {
    self.replies.push(...replies);
    return self.send(text);
  };
  return self;
}

describe("plans in the web UI", () => {
  const web = stageWeb({ config: { accounts: { work: { home: "~/.claude-work" } } } });
  const savedConfig = () =>
    readFileSync(join(web.home.env.DSH_HOME, "profiles/web/cordis.patch.yml"), "utf8");

  it("the meter shows the fullest window, and warns from 80%", async () => {
    const colour = () =>
      web.meter(/^Plan usage/).evaluate((meter) => getComputedStyle(meter).color);
    await web.say("Which tests are slow?", {
      text: "The three that start a browser.",
      headers: claudeHeaders(79, RESET),
    });
    await web.meter("Plan usage: 5 hours 79%").waitFor();
    const calm = await colour();
    await web.say("Make them share one.", {
      text: "Done: they now share one browser.",
      headers: claudeHeaders(86, RESET),
    });
    await web.meter("Plan usage: 5 hours 86%").waitFor();
    assert.notEqual(await colour(), calm);
  });

  it("it opens to every account's windows", async () => {
    await web.meter(/^Plan usage/).click();
    const panel = web.page.getByRole("dialog", { name: "Plan usage" });
    const account = (name) => panel.getByRole("region", { name, exact: true });
    await account("Codex").getByText("23%").waitFor();
    assert.match(
      await account("Claude Code").innerText(),
      /5 hours · Resets .*86%.*7 days · Resets .*40%/s,
    );
    await account("Claude Code (work)").getByText("dsh-llmd login claude-code-work").waitFor();
    await web.shoot("meter");
    await web.page.emulateMedia({ colorScheme: "dark" });
    await web.shoot("meter-dark");
    await web.page.emulateMedia({ colorScheme: "light" });
    await web.page.keyboard.press("Escape");
    await panel.waitFor({ state: "hidden" });
  });

  it("`/llmd` answers in the chat", async () => {
    await web.send("/llmd");
    await web.page
      .getByText(/came from the cache/)
      .first()
      .waitFor();
    await web.shoot("command");
  });

  it("after QUOTA it says which limit, and when that lifts", async () => {
    await web.say("One more thing.", claudeUsedUp(RESET));
    await web.meter(/Limit reached \(5 hours\)\. Lifts .*\d:\d\d/).waitFor();
    await web.shoot("quota");
  });

  it("each installed CLI has a card, and the missing ones a line", async () => {
    await web.openModels();
    const card = (name) => web.page.getByRole("region", { name, exact: true });
    await card("Codex").getByText("23%").waitFor();
    assert.match(
      await card("Codex").innerText(),
      /Version\s+0\.\d+.*Billed to\s+login \(chatgpt\)/s,
    );
    assert.match(
      await card("Claude Code (work)").innerText(),
      /Not logged in.*dsh-llmd login claude-code-work/s,
    );
    await web.page.getByText("Not installed: Copilot, OpenCode, Qoder", { exact: true }).waitFor();
    assert.equal(
      await web.page.getByRole("button", { name: /^Edit (Qoder|OpenCode|Agent)/ }).count(),
      0,
    );
    await web.shoot("cards");
  });

  it("a card's form saves, and the card shows the fast tier", async () => {
    const card = web.page.getByRole("region", { name: "Codex", exact: true });
    await card.getByText("Settings").click();
    await card.getByLabel("Speed").selectOption("fast");
    await card.getByLabel("Models to hide").fill("gpt-5.5, *-mini");
    await card.getByRole("button", { name: "Save" }).click();
    await card.getByText("The fast tier is on").waitFor();
    assert.match(savedConfig(), /tier"?: "?fast/);
    assert.match(savedConfig(), /claude-work/);
    await web.shoot("form");
  });

  it("a wrong path is shown as text on a card that can mend it", async () => {
    const card = web.page.getByRole("region", { name: "Codex", exact: true });
    for (const [path, expected] of [
      ["/<img src=x>", "<img src=x>"],
      ["", "login (chatgpt)"],
    ]) {
      await card.getByLabel(/^Program/).fill(path);
      await card.getByRole("button", { name: "Save" }).click();
      await card.getByText(expected).waitFor();
    }
    assert.doesNotMatch(savedConfig(), /cliPath/);
  });

  it("with a fallback from that page, the picker and the meter name the model that answered", async () => {
    await web.page.getByText("When a CLI reaches a limit").click();
    const field = web.page.getByLabel(/^Then go on/);
    await field.fill("codex/default");
    await field.press("Enter");
    await web.page.getByRole("status").getByText("Saved").nth(1).waitFor();
    await web.closeSettings();
    await web.say("Try again.", claudeUsedUp(RESET), { text: "Codex here." });
    await web.page.getByText("Codex here.").waitFor();
    await web.meter(/Limit reached: now on codex\/default/).waitFor();
    await web.meter(/^Select model, current Default \(GPT/).waitFor();
    await web.shoot("moved");
  });

  it("the plugin has a name, a description and an icon", async () => {
    await web.click("button", /^Plugins/);
    await web.page.getByText("Coding CLIs as models").first().waitFor();
    await web.page.getByText("on the logins that they already have").first().waitFor();
    const icon = readFileSync(join(root, "shim/web/icon.svg"), "base64");
    await web.page.locator(`img[src$="${icon}"]`).scrollIntoViewIfNeeded();
    await web.shoot("plugins");
    assert.deepEqual(web.errors, []);
  });

  it("nobody else can read the figures", async () => {
    assert.equal((await fetch(new URL("/api/llmd/usage", web.site))).status, 401);
  });
});

describe("the web UI in Chinese, on a saved row that is no longer listed", () => {
  const web = stageWeb({
    locale: "zh-CN",
    saved: { provider: "agent-virtualization", model: "local-claude-code" },
  });

  it("answers, and has the meter and the cards", async () => {
    await web.page.emulateMedia({ colorScheme: "dark" });
    await web.say("你好", { text: "你好！", headers: claudeHeaders(91, RESET) });
    await web.meter("套餐用量：5 小时 91%").waitFor();
    await web.openModels();
    await web.page.getByText("未安装：Copilot, OpenCode, Qoder").waitFor();
    await web.page.getByText("23%").waitFor();
    await web.shoot("cards-zh");
    assert.deepEqual(web.errors, []);
  });
});

describe("the web UI with a daemon that does not start", () => {
  const web = stageWeb({ env: { DSH_LLMD_BIN: "/no/such/program" } });

  it("works on, and the cards say why", async () => {
    await web.openModels();
    await web.page
      .getByText(/dsh-llmd does not answer: .*DSH_LLMD_BIN/)
      .first()
      .waitFor();
    await web.closeSettings();
    assert.deepEqual(web.errors, []);
  });
});
