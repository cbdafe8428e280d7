// Bridges whose every move a test scripts. Each is a process of ../fakes/puppet.mjs.
import { once } from "node:events";
import { createServer } from "node:net";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { after, before, beforeEach } from "node:test";
import { bridgeOn, fake } from "../backends/bridge.mjs";
import { write } from "./home.mjs";

export const PROTOCOL = "agent-virtualization/model-provider/v1";

class Puppet {
  /** The frames that the host has sent. */
  frames = [];

  constructor(socket) {
    this.socket = socket.on("error", () => {});
    /** Settles when the process, and any child of its, has ended. */
    this.gone = new Promise((resolve) => socket.on("close", resolve));
    const lines = createInterface({ input: socket }).on("error", () => {});
    this.reports = lines[Symbol.asyncIterator]();
    lines.on("line", (line) => JSON.parse(line).protocol && this.frames.push(JSON.parse(line)));
  }

  /** The next frame from the host, or a report of the puppet's own. */
  async read() {
    const { value } = await this.reports.next().catch(() => ({}));
    return value ? JSON.parse(value) : { type: "gone" };
  }

  order = (...order) => void this.socket.write(`${JSON.stringify(order)}\n`);
  send = (type, fields) =>
    this.order(
      "stdout",
      `${JSON.stringify({ protocol: PROTOCOL, type, requestId: this.run.requestId, ...fields })}\n`,
    );
  say = (message, type = "message.delta") => this.send("model.event", { event: { type, message } });
  finish = (output, status = "completed", error) =>
    this.send("model.result", { result: { status, output, error } });

  /** Calls `probe`, and returns what the host sends next. */
  call(callId, ask = callId) {
    this.send("tool.call", { callId, name: "probe", arguments: { ask } });
    return this.read();
  }

  digIn() {
    this.order("digIn");
    return this.read();
  }
}

/** Call it inside `describe`, before `stage(puppets.backend)`. `keys(dir, configPath)` adds to the section `agents`. */
export function puppetry(keys = () => ({})) {
  const scripts = [];
  const server = createServer({ noDelay: true }, async (socket) => {
    const puppet = new Puppet(socket);
    const script = scripts.shift() ?? (() => puppet.finish("unscripted"));
    puppet.start = await puppet.read();
    puppet.run = await puppet.read();
    self.started.push(puppet);
    script(puppet);
  });
  const self = {
    backend: bridgeOn(({ dir }) => {
      const configPath = write(join(dir, "puppet.json"), { port: server.address().port });
      return {
        args: [fake("puppet.mjs")],
        models: [{ id: "agent", configPath }],
        ...keys(dir, configPath),
      };
    }),
    /** The puppets of this test. */
    started: [],
    /** Gives the next bridge that starts a script, and returns its result. The script begins after `model.run`. */
    next: (script) =>
      new Promise((resolve) =>
        scripts.push((puppet) => resolve(Promise.resolve(puppet).then(script))),
      ),
    reset: () => void (scripts.length = self.started.length = 0),
  };
  before(() => once(server.listen(0, "127.0.0.1").unref(), "listening"));
  beforeEach(self.reset);
  after(() => void server.close());
  return self;
}
