// The three ways to get dsh-llmd without a checkout. `scripts/test installs` builds the binaries and deletes their sources.
import assert from "node:assert/strict";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { it } from "node:test";
import { claudeCode } from "../e2e/backends/claude-code.mjs";
import { newUser } from "../e2e/support/user.mjs";

const installedFrom = (source) => join(process.env.INSTALLS, source, "bin/dsh-llmd");

for (const source of ["git", "crate"]) {
  it(`cargo install from the ${source} runs a DSH task`, async (t) => {
    const user = await newUser(t, claudeCode);
    await user.ok(installedFrom(source), ["install", "--profile", "headless"]);
    await user.assertTaskRuns();
  });
}

it("the packed plugin runs a DSH task, and has the commands", async (t) => {
  const user = await newUser(t, claudeCode);
  await user.ok(installedFrom("crate"), ["install", "--out", "plugin"]);
  const tarball = (await user.ok("npm", ["pack", "./plugin"])).trim();
  rmSync(join(user.project, "plugin"), { recursive: true });
  await user.dsh("plugin", "--profile", "headless", "add", `./${tarball}`);
  await user.assertTaskRuns();
  assert.match(
    await user.dsh("plugin", "--profile", "headless", "exec", "dsh-llmd", "models"),
    /claude-code +default/,
  );
});
