// The picker and the chat of DSH's web UI.
import assert from "node:assert/strict";
import { mkdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { after, before, describe, it } from "node:test";
import { claudeCode } from "./backends/claude-code.mjs";
import { fakeCli } from "./backends/qoder.mjs";
import { createHome, toolBin, write } from "./support/home.mjs";
import { startModel } from "./support/model.mjs";
import { untilRunning } from "./support/processes.mjs";
import { startWeb } from "./support/web.mjs";

describe("the web UI", () => {
  let model, home, web, dsh, page, click, group, open, send;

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
    write(join(home.project, "notes.txt"), "eleven zebras");
    web = await startWeb(home);
    ({ dsh, page, click, group, open, send } = web);
  });

  after(async () => {
    await web?.close();
    model.close();
  });

  it("lists installed CLIs as groups, and chats with a tool call on the chosen model and effort", async () => {
    // With no model chosen yet, the button opens the list itself.
    await click("button", "Select model");
    await group("Codex").getByRole("menuitemradio").first().waitFor();
    assert.equal(await group("Qoder").count(), 0);
    assert.equal(await group("Agent Virtualization").count(), 0);
    await group("Claude Code").evaluate((element) => element.scrollIntoView());
    await web.shoot("picker");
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
    await page.getByText("dsh-llmd login codex").first().waitFor();
  });
});
