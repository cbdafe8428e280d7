#!/usr/bin/env node
// The `dsh-llmd` command, for those who got the package from npm or from a tarball.
import { spawn } from "node:child_process";
import { binary } from "./binary.js";

const child = spawn(binary(), process.argv.slice(2), { stdio: "inherit" });
// A terminal sends Ctrl-C to both processes. On Windows, passing it on would end the child without its clean-up.
process.on("SIGINT", () => process.platform === "win32" || child.kill("SIGINT"));
process.on("SIGTERM", () => child.kill());
child.on("exit", (code) => process.exit(code ?? 1));
child.on("error", ({ message }) => {
  console.error(
    `dsh-llmd did not start: ${message}. Install it again with optional dependencies, or build it with cargo.`,
  );
  process.exit(1);
});
