// DSH's web UI in headless Chromium. With SCREENSHOT=file, it also saves the picture of the picker for the README.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { createRequire } from "node:module";
import { delimiter, join } from "node:path";
import { after, before, describe, it } from "node:test";
import { ROUTES } from "../../shim/constants.js";
import { claudeCode } from "./backends/claude-code.mjs";
import { binary, createHome, dshMain, root, run, toolBin, write } from "./support/home.mjs";
import { startModel } from "./support/model.mjs";

const { chromium } = createRequire(join(root, ".tools/playwright/"))("playwright-core");
const SITE = "http://127.0.0.1:4555";

describe("the web UI", () => {
  let model, dsh, browser, page;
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
    const home = await createHome({ ...claudeCode, setUp }, model);
    await run(binary, ["install", "--profile", "web"], { env: home.env });
    write(join(home.dir, ".dsh/profiles/web/cordis.patch.yml"), [
      { id: "llmd", config: home.config },
    ]);
    write(join(home.project, "notes.txt"), "eleven zebras");
    dsh = spawn(process.execPath, [dshMain, "web", "--no-open", "--port", new URL(SITE).port], {
      env: home.env,
      cwd: home.project,
      stdio: ["ignore", "pipe", "inherit"],
    });
    await once(dsh.stdout, "data");
    const body = JSON.stringify({
      type: "client-request",
      rpcId: "1",
      method: "workspace.create",
      payload: { path: home.project },
    });
    assert.ok(
      (
        await fetch(`${SITE}/api/workspace.create`, {
          method: "POST",
          headers: { "content-type": "application/json" },
          body,
        })
      ).ok,
    );

    const candidates = process.env.PATH.split(delimiter).flatMap((folder) =>
      ["chromium", "chromium-browser", "google-chrome"].map((name) => join(folder, name)),
    );
    browser = await chromium.launch({
      executablePath: candidates.find(existsSync),
      args: ["--disable-background-networking"],
    });
    page = await browser.newPage({ locale: "en-US", viewport: { width: 1100, height: 960 } });
    await page.goto(SITE);
    await click("button", "Continue");
  });

  after(async () => {
    await browser?.close();
    dsh?.kill();
    model.close();
  });

  it("shows a card for each route under Settings > Models", async () => {
    await click("button", "Settings");
    await click("button", "Models");
    for (const { id, name } of ROUTES)
      await page.getByRole("button", { name: `Edit ${name} (${id})` }).waitFor();
    await page.getByRole("dialog").getByRole("button", { name: "Close" }).click();
  });

  it("lists installed CLIs as groups, and chats with a tool call on the chosen model and effort", async () => {
    await open(/^Model/);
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

  it("shows the remedy for a CLI that is logged out", async () => {
    await open(/^Model/);
    await group("Codex").getByRole("menuitemradio").first().click();
    await page.getByRole("button", { name: /current Sonnet/ }).waitFor({ state: "detached" });
    await send("And now?");
    await page.getByText("codex login").first().waitFor();
  });
});
