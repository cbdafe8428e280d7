// The manual, followed as it is written: its commands run, DSH and dsh-llmd take its config, and its links lead somewhere.
import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { describe, it } from "node:test";
import { claudeCode } from "./backends/claude-code.mjs";
import { codex } from "./backends/codex.mjs";
import { together } from "./backends/together.mjs";
import { blocksOf, codeOf, commandsOf, pages, proseOf } from "./support/docs.mjs";
import { binary, root, run, write } from "./support/home.mjs";
import { newUser } from "./support/user.mjs";

/** These need the network. `scripts/test installs` runs them, as it does the Python block. */
const INSTALLS = /^(pip|cargo) install /;

const anchorsOf = (page) =>
  proseOf(page)
    .match(/^#+ .*/gm)
    .map((heading) =>
      heading
        .replace(/^#+ |[^\p{L}\d _-]/gu, "")
        .toLowerCase()
        .replaceAll(" ", "-"),
    );

async function reader(t) {
  const env = { ANTHROPIC_AUTH_TOKEN: "scripted" };
  const user = await newUser(t, together([claudeCode, codex]), { env });
  user.env.PATH = `${dirname(binary)}:${user.env.PATH}`;
  write(join(user.project, "notes.txt"), "Some notes.");
  write(join(user.project, "question.txt"), "Why?");
  await user.ok("git", ["init"]);
  return user;
}

it("each code block names a language that is checked, and each link leads somewhere", () => {
  for (const page of pages) {
    for (const { language, code } of blocksOf(page)) {
      assert.match(language, /^(sh|yaml|python|json|text)$/, page);
      if (language === "json")
        code
          .trim()
          .split("\n")
          .forEach((line) => JSON.parse(line));
    }
    for (const [link, path, anchor] of proseOf(page).matchAll(/\]\((?!http)([^)#]*)#?([^)]*)\)/g)) {
      const target = path ? join(dirname(page), path) : page;
      assert.ok(existsSync(join(root, target)), `${page}: ${link}`);
      if (anchor) assert.ok(anchorsOf(target).includes(anchor), `${page}: ${link}`);
    }
  }
  assert.deepEqual(commandsOf("README.zh.md"), commandsOf("README.md"));
});

it("DSH and dsh-llmd take each config block", async (t) => {
  const user = await reader(t);
  await user.ok(binary, ["install", "--profile", "headless"]);
  for (const page of pages) {
    for (const yaml of codeOf(page, "yaml")) {
      write(join(user.dshHome, "profiles/headless/cordis.patch.yml"), yaml);
      assert.equal(
        (await user.exec(user.dshProgram, ["headless", "--dump-config"])).stderr,
        "",
        page,
      );
      // With no CLI in reach, `doctor` only reads the config.
      const report = await user.doctor([], { env: { PATH: user.host.bin } });
      const texts = Object.values(report).flatMap(({ findings = [] }) =>
        findings.map(({ text }) => text),
      );
      // An example may name a program that this machine lacks.
      const isMistake = (text) =>
        /`config[.`]|cannot read/i.test(text) && !text.includes("is not an executable");
      assert.deepEqual(texts.filter(isMistake), [], page);
    }
  }
});

describe("the commands run", () => {
  for (const page of pages.filter(
    (page) => page !== "README.zh.md" && commandsOf(page).length > 0,
  )) {
    it(page, async (t) => {
      const user = await reader(t);
      const commands = commandsOf(page).filter((command) => !INSTALLS.test(command));
      if (!commands.includes("dsh-llmd install"))
        await user.ok(binary, ["install", "--profile", "headless"]);
      for (const command of commands) {
        if (command.startsWith("scripts/")) await assertScript(command);
        else if (command.startsWith("dsh-llmd login "))
          await assertLoginStarts(user, page, command);
        else await user.ok("bash", ["-o", "pipefail", "-c", command]);
      }
    });
  }
});

/** These run the tests, or take minutes. */
async function assertScript(command) {
  const [script, part] = command.split(" ");
  await run("bash", ["-n", join(root, script)]);
  if (part) assert.ok(readFileSync(join(root, script), "utf8").includes(`\n${part}() {`), command);
}

/** A real login needs a browser, so a stand-in for the CLI says what it was started with. */
async function assertLoginStarts(user, page, command) {
  write(join(user.dshHome, "cordis.patch.yml"), codeOf(page, "yaml")[0]);
  const cli = write(join(user.dir, "stand-in/claude"), '#!/bin/sh\necho "$@"', { mode: 0o755 });
  const env = { PATH: `${dirname(cli)}:${user.env.PATH}` };
  assert.match(await user.ok("bash", ["-c", command], { env }), /auth login/);
}
