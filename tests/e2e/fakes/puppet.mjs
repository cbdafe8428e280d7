// A bridge that a test works over loopback: see ../support/puppets.mjs. Its config file is `{ "port": … }`.
// It reports its start, each input line and the end of its input, and does only what it is told.
import { spawn } from "node:child_process";
import { readFileSync } from "node:fs";
import { connect } from "node:net";
import { createInterface } from "node:readline";

const socket = connect({
  port: JSON.parse(readFileSync(process.argv.at(-1), "utf8")).port,
  host: "127.0.0.1",
  noDelay: true,
});
const report = (message) => socket.write(`${JSON.stringify(message)}\n`);
const orders = {
  stdout: (text) => process.stdout.write(text),
  stderr: (text) => process.stderr.write(text),
  exit: (code) => process.exit(code),
  /** Ignores SIGTERM, and starts a child that does too. The child holds the socket, so that closes only with both. */
  digIn() {
    process.on("SIGTERM", () => report({ type: "SIGTERM" }));
    const child = spawn("sh", ["-c", 'trap "" TERM; echo; exec sleep 120'], {
      stdio: ["ignore", "pipe", "ignore", socket],
    });
    child.stdout.once("data", () => report({ type: "dug in" }));
    // Node stops reading a socket that it hands to a child.
    socket.resume();
  },
};

report({ args: process.argv.slice(2), cwd: process.cwd(), env: process.env });
createInterface({ input: process.stdin })
  .on("line", (line) => report(JSON.parse(line)))
  .on("close", () => report({ type: "EOF" }));
for await (const line of createInterface({ input: socket })) {
  const [order, argument] = JSON.parse(line);
  orders[order](argument);
}
process.exit();
