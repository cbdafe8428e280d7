// A model-provider/v1 bridge for a program that reads a prompt on stdin and prints its answer. It calls no tools.
//
//   node command-bridge.mjs model --config FILE       FILE: { "command": "my-agent", "args": ["--quiet"] }
import { spawn } from "node:child_process";
import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";

const protocol = "agent-virtualization/model-provider/v1";
const { command, args = [] } = JSON.parse(readFileSync(process.argv.at(-1), "utf8"));
let child;

function run({ requestId, task, workspace }) {
  const send = (type, fields) =>
    console.log(JSON.stringify({ protocol, type, requestId, ...fields }));
  let output = "";
  let complaint = "";
  child = spawn(command, args, { cwd: workspace });
  child.on("error", (error) => (complaint = error.message));
  child.stderr
    .setEncoding("utf8")
    .on("data", (text) => (complaint = (complaint + text).slice(-700)));
  child.stdout.setEncoding("utf8").on("data", (message) => {
    output += message;
    send("model.event", { event: { type: "message.delta", message } });
  });
  child.on("close", (code, signal) => {
    // The program's own words let the host tell an overflow from a rate limit.
    const failed = {
      status: "failed",
      error: complaint || `${command} ended with ${signal ?? `code ${code}`}`,
    };
    send("model.result", {
      result: { output, ...(code === 0 ? { status: "completed" } : failed) },
    });
  });
  // A program may exit before it has read everything. Its exit code says whether that is a failure.
  child.stdin.on("error", () => {}).end(task);
}

for await (const line of createInterface({ input: process.stdin })) {
  const frame = JSON.parse(line);
  if (frame.type === "model.run") run(frame);
  if (frame.type === "model.cancel") break;
}
// The end of stdin cancels the run too.
child?.kill();
