// DSH's web UI in headless Chromium.
import { spawn } from "node:child_process";
import { on } from "node:events";
import { cpSync, existsSync } from "node:fs";
import { createRequire } from "node:module";
import { delimiter, join } from "node:path";
import { createInterface } from "node:readline";
import { binary, root, run, write } from "./home.mjs";

const { chromium } = createRequire(join(root, ".tools/playwright/"))("playwright-core");

export async function startWeb(home, { locale = "en-US", rows = [] } = {}) {
  await run(binary, ["install", "--profile", "web"], { env: home.env });
  const profile = join(home.env.DSH_HOME, "profiles/web");
  cpSync(join(import.meta.dirname, "workspace-plugin.mjs"), join(profile, "workspace-plugin.mjs"));
  write(join(profile, "cordis.patch.yml"), [
    { id: "llmd", config: home.config },
    ...rows,
    { insert: [{ id: "workspace-plugin", name: "./workspace-plugin.mjs" }] },
  ]);
  const dsh = spawn(home.dshProgram, ["web", "--no-open", "--port", "0"], {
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
  const browser = await chromium.launch({
    executablePath: candidates.find(existsSync),
    args: ["--disable-background-networking"],
  });
  const page = await browser.newPage({ locale, viewport: { width: 1100, height: 960 } });
  // With loopback as the only network, the browser calls itself offline and the page would not connect.
  await page.addInitScript(() =>
    Object.defineProperty(Navigator.prototype, "onLine", { get: () => true }),
  );
  const errors = [];
  page.on("pageerror", (error) => errors.push(error));
  page.on(
    "console",
    (message) => /slot entry crashed|dsh-llmd/.test(message.text()) && errors.push(message.text()),
  );
  await page.goto(site);

  const click = (role, name) => page.getByRole(role, { name }).first().click();
  await click("button", /^(Continue|继续)$/);
  return {
    dsh,
    page,
    site,
    click,
    /** What the page has thrown, or has logged about us. */
    errors,
    group: (name) => page.getByRole("group", { name, exact: true }),
    async open(menu) {
      await click("button", /^Select model/);
      await click("menuitem", menu);
    },
    async send(text) {
      await page.locator("textarea, [contenteditable=true]").first().fill(text);
      await click("button", /^(Send message|发送消息)/);
    },
    async openModels() {
      await click("button", /^(Account menu|账[户号]菜单)/);
      await click("menuitem", /^(Settings|设置)/);
      await click("button", /^(Models|模型)$/);
    },
    closeSettings: () =>
      page
        .getByRole("dialog")
        .getByRole("button", { name: /^(Close|关闭)/ })
        .click(),
    /** With SCREENSHOTS=folder, saves a picture there. */
    async shoot(name, clip) {
      if (process.env.SCREENSHOTS)
        await page.screenshot({
          path: join(process.env.SCREENSHOTS, `${name}.png`),
          clip,
          animations: "disabled",
        });
    },
    async close() {
      await browser.close();
      dsh.kill();
    },
  };
}
