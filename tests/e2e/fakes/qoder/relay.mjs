#!/usr/bin/env node
// Runs the real, logged-out CLI at REAL_QODER and records both directions. It tells our daemon that there is a login,
// so that the daemon goes on to open a session, which the CLI sets up and then refuses for want of one.
import { spawn } from "node:child_process";
import { createInterface } from "node:readline";
import { record } from "./state.mjs";

const cli = spawn(process.env.REAL_QODER, process.argv.slice(2), {
  stdio: ["pipe", "pipe", "inherit"],
});
createInterface({ input: process.stdin }).on("line", (line) => {
  record(JSON.parse(line));
  cli.stdin.write(`${line}\n`);
});

let held;
createInterface({ input: cli.stdout }).on("line", (line) => {
  const frame = JSON.parse(line);
  record(frame);
  if (frame.type === "result") {
    // Before the daemon closes the session, ask what has become of its tools.
    held = line;
    const request = {
      type: "control_request",
      request_id: "status",
      session_id: frame.session_id,
      request: { subtype: "mcp_status" },
    };
    cli.stdin.write(`${JSON.stringify(request)}\n`);
  } else if (frame.response?.request_id === "status") console.log(held);
  else if (!held) console.log(line.replace('"authenticated":false', '"authenticated":true'));
});
