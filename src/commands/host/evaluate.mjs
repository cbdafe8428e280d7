// Runs inside DSH. Prints the variables of the home's `.env`, and a config with its `!!js` values evaluated.
import { existsSync, readFileSync, writeSync } from "node:fs";
import { join } from "node:path";
import { runInNewContext } from "node:vm";
import { parseEnv } from "node:util";

const { home, config } = JSON.parse(process.env.DSH_LLMD_INPUT ?? "");
process.env.DSH_HOME = home;

const envFile = join(home, ".env");
const variables = existsSync(envFile) ? parseEnv(readFileSync(envFile, "utf8")) : {};
for (const [name, value] of Object.entries(variables)) process.env[name] ??= value;

/** @param {string[]} parts */
const dshHomePath = (...parts) => join(home, ...parts);

/** @param {string} key @param {any} value */
function evaluate(key, value) {
  if (value?.__jsExpr === undefined) return value;
  try {
    return runInNewContext(value.__jsExpr, { process, dshHomePath, URL, Buffer });
  } catch (error) {
    writeSync(2, `${key}: ${error}\n`);
    process.exit(1);
  }
}

const evaluated = JSON.parse(JSON.stringify(config), evaluate) ?? null;
await new Promise((resolve) =>
  process.stdout.write(`\n${JSON.stringify({ config: evaluated, variables })}\n`, resolve),
);
process.exit(0);
