// DSH's web UI in headless Chromium. With SCREENSHOT=file, it also saves the picture of the picker for the README.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { on } from "node:events";
import { cpSync, existsSync, mkdirSync, symlinkSync } from "node:fs";
import { createRequire } from "node:module";
import { delimiter, join } from "node:path";
import { createInterface } from "node:readline";
import { after, before, describe, it } from "node:test";
import { ROUTES } from "../../shim/constants.js";
import { claudeCode } from "./backends/claude-code.mjs";
import { fakeCli } from "./backends/qoder.mjs";
import { binary, createHome, root, run, toolBin, write } from "./support/home.mjs";
import { untilRunning } from "./support/processes.mjs";
import { startModel } from "./support/model.mjs";

const { chromium } = createRequire(join(root, ".tools/playwright/"))("playwright-core");

describe("the web UI", () => {
  let model, home, dsh, browser, page;
  const click = (role, name) => page.getByRole(role, { name }).first().click();
  const open = async (menu) => {
    await click("button", /^Select model/);
    await click("menuitem", menu);
  };
  const group = (name) => page.getByRole("group", { name, exact: true });
  const send = async (text) => {
    await page.locator("textarea, [contenteditable=true]").first().fill(text);
    await click("button", "Send message");
  };

  before(async () => {
    model = await startModel(({ tools, items }) => {
      if (tools.length === 0) return { text: "Reading notes" };
      const read = items.find(({ result }) => result);
      return read
        ? { text: `The file says ${read.text.match(/\w+ zebras/)}.` }
        : { calls: [{ name: "read", args: { file_path: "notes.txt" } }] };
    });
    // Claude Code is pointed at the scripted model; Codex is installed, and logged out.
    const setUp = (where) => ({
      ...claudeCode.setUp(where),
      path: [toolBin("claude"), toolBin("codex")],
    });
    home = await createHome({ ...claudeCode, setUp }, model);
    await run(binary, ["install", "--profile", "web"], { env: home.env });
    const profile = join(home.env.DSH_HOME, "profiles/web");
    cpSync(
      join(import.meta.dirname, "support/workspace-plugin.mjs"),
      join(profile, "workspace-plugin.mjs"),
    );
    write(join(profile, "cordis.patch.yml"), [
      { id: "llmd", config: home.config },
      { insert: [{ id: "workspace-plugin", name: "./workspace-plugin.mjs" }] },
    ]);
    write(join(home.project, "notes.txt"), "eleven zebras");
    dsh = spawn(home.dshProgram, ["web", "--no-open", "--port", "4555"], {
      env: home.env,
      cwd: home.project,
      stdio: ["ignore", "pipe", "inherit"],
    });
    let site;
    for await (const [line] of on(createInterface({ input: dsh.stdout }), "line")) {
      site = line.match(/http:\S+/)?.[0];
      if (site) break;
    }

    const candidates = process.env.PATH.split(delimiter).flatMap((folder) =>
      ["chromium", "chromium-browser", "google-chrome"].map((name) => join(folder, name)),
    );
    browser = await chromium.launch({
      executablePath: candidates.find(existsSync),
      args: ["--disable-background-networking"],
    });
    page = await browser.newPage({ locale: "en-US", viewport: { width: 1100, height: 960 } });
    // With loopback as the only network, the browser calls itself offline and the page would not connect.
    await page.addInitScript(() =>
      Object.defineProperty(Navigator.prototype, "onLine", { get: () => true }),
    );
    await page.goto(site);
    await click("button", "Continue");
  });

  after(async () => {
    await browser?.close();
    dsh?.kill();
    model.close();
  });

  it("shows a card for each route under Settings > Models", async () => {
    await click("button", "Account menu");
    await click("menuitem", "Settings");
    await click("button", "Models");
    for (const { id, name } of ROUTES)
      await page.getByRole("button", { name: `Edit ${name} (${id})` }).waitFor();
    await page.getByRole("dialog").getByRole("button", { name: "Close" }).click();
  });

  it("lists installed CLIs as groups, and chats with a tool call on the chosen model and effort", async () => {
    // With no model chosen yet, the button opens the list itself.
    await click("button", "Select model");
    await group("Codex").getByRole("menuitemradio").first().waitFor();
    assert.equal(await group("Qoder").count(), 0);
    if (process.env.SCREENSHOT) {
      await page.addStyleTag({
        content: "[role=menu], [role=menu] > * { max-height: 412px !important }",
      });
      await group("Claude Code").evaluate((element) => element.scrollIntoView());
      await page.screenshot({
        path: process.env.SCREENSHOT,
        clip: { x: 0, y: 0, width: 1100, height: 600 },
      });
    }
    await group("Claude Code")
      .getByRole("menuitemradio", { name: /^Sonnet/ })
      .click();
    await open(/^Effort/);
    await click("menuitemradio", "Extra high");
    await page
      .getByRole("button", { name: /current Sonnet, reasoning effort Extra high/ })
      .waitFor();
    // The CLI starts while the user is still typing.
    await untilRunning(dsh.pid, /claude/);
    assert.deepEqual(model.requests, []);
    await send("What do the notes say?");
    await page.getByText("The file says eleven zebras.").waitFor();
    const steps = model.requests.filter(({ tools }) => tools.length > 0);
    assert.deepEqual(
      steps.map(({ model, effort }) => [model.includes("sonnet"), effort]),
      [
        [true, "xhigh"],
        [true, "xhigh"],
      ],
    );
  });

  it("lists a CLI that is installed meanwhile, with no reload", async () => {
    await open(/^Model/);
    mkdirSync(join(home.dir, ".local/bin"), { recursive: true });
    symlinkSync(fakeCli, join(home.dir, ".local/bin/qodercli"));
    await group("Qoder").getByRole("menuitemradio").first().waitFor();
    await group("Claude Code")
      .getByRole("menuitemradio", { name: /^Sonnet/ })
      .click();
  });

  it("shows the remedy for a CLI that is logged out", async () => {
    await open(/^Model/);
    await group("Codex").getByRole("menuitemradio").first().click();
    await page.getByRole("button", { name: /current Sonnet/ }).waitFor({ state: "detached" });
    await send("And now?");
    await page.getByText("codex login").first().waitFor();
  });
});
