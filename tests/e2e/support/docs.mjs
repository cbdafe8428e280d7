// The project's Markdown pages, and the code blocks in them.
import { globSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { root } from "./hosts.mjs";

const BLOCK = /^( *)(`{3,})(\w*)\n([^]*?)^\1\2$/gm;

export const pages = globSync(["*.md", "docs/**/*.md"], { cwd: root }).sort();
export const textOf = (page) => readFileSync(join(root, page), "utf8");
export const proseOf = (page) => textOf(page).replace(BLOCK, "");

export const blocksOf = (page) =>
  [...textOf(page).matchAll(BLOCK)].map(([, indent, , language, code]) => ({
    language,
    code: code.replace(new RegExp(`^${indent}`, "gm"), ""),
  }));

export const codeOf = (page, wanted) =>
  blocksOf(page).flatMap(({ language, code }) => (language === wanted ? code : []));

/** Each line of a page's shell blocks, less its comment. */
export const commandsOf = (page) =>
  codeOf(page, "sh").flatMap((code) =>
    code
      .replace(/ +# .*/g, "")
      .split("\n")
      .filter(Boolean),
  );
