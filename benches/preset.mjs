import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { root } from "../tests/e2e/support/home.mjs";

const { parse } = createRequire(join(root, ".tools/toml/"))("smol-toml");

/** A CLI's launch recipe, so that floors and peers run it with the same switches as we do. */
export const preset = (name) => parse(readFileSync(join(root, `presets/${name}.toml`), "utf8"));
