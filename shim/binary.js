// Where the daemon's executable is.
import { existsSync } from "node:fs";
import { createRequire } from "node:module";
import { fileURLToPath } from "node:url";

/** `dsh-llmd install` puts it beside the shim. A release has it in an optional dependency, one for each platform. */
export function binary() {
  const override = process.env.DSH_LLMD_BIN?.trim();
  if (override) return override;
  const file = process.platform === "win32" ? "bin/dsh-llmd.exe" : "bin/dsh-llmd";
  const beside = fileURLToPath(new URL(file, import.meta.url));
  if (existsSync(beside)) return beside;
  try {
    return createRequire(import.meta.url).resolve(
      `dsh-llmd-${process.platform}-${process.arch}/${file}`,
    );
  } catch {
    // Starting this fails with a message that names the remedy.
    return beside;
  }
}
