// A running DSH that a test steers through remote-plugin.mjs.
import { spawn } from "node:child_process";
import { EventEmitter, once } from "node:events";
import { fileURLToPath } from "node:url";

const REMOTE = { id: "remote", name: fileURLToPath(new URL("remote-plugin.mjs", import.meta.url)) };

/** Emits `delta` for each piece of text that DSH records. `onProbe(args)` answers the tool `probe`, or throws. */
export class Dsh extends EventEmitter {
  onProbe = ({ ask }) => `result of ${ask}`;
  #calls = 0;

  static async start(home, rows = []) {
    // Titles are asked for only by the tests that are about them.
    const quiet = ["headless-runner", "headless-startup", "session-title-llm"].map((id) => ({
      id,
      disabled: true,
    }));
    const args = home.dshArgs([
      ...quiet,
      ...(home.host.optionalRows ?? []),
      { insert: [REMOTE] },
      ...rows,
    ]);
    const dsh = new Dsh(
      spawn(home.dshProgram, args, {
        env: home.env,
        cwd: home.project,
        stdio: ["ignore", "inherit", "inherit", "ipc"],
      }),
    );
    // A DSH that never gets ready would keep the test run alive.
    const giveUp = setTimeout(() => dsh.child.kill("SIGKILL"), 60_000);
    await dsh.#until("ready").finally(() => clearTimeout(giveUp));
    return dsh;
  }

  constructor(child) {
    super();
    this.child = child;
    this.exited = once(child, "exit");
    child.on("message", async (message) => {
      if (!message.probe) return this.emit(message.event ?? `call ${message.call}`, message);
      const answer = await Promise.resolve(message.args)
        .then(this.onProbe)
        .then(
          (text) => ({ text }),
          (error) => ({ error: error.message }),
        );
      if (child.connected) child.send({ probe: message.probe, ...answer });
    });
  }

  async #until(event) {
    const [message] = await Promise.race([
      once(this, event),
      this.exited.then(([code]) => [{ error: `DSH exited (${code})` }]),
    ]);
    if (message.error) throw new Error(message.error);
    return message.value;
  }

  /** Runs `action({ ctx, agents, requests }, ...args)` inside DSH. It can use nothing from its own scope. */
  run(action, ...args) {
    const call = ++this.#calls;
    this.child.send({ call, source: `${action}`, args });
    return this.#until(`call ${call}`);
  }

  /** The requests that DSH has made since the last call. */
  takeRequests = () => this.run(({ requests }) => requests.splice(0));

  /** One request through `ctx.llm.stream`, summed up. */
  async stream(options) {
    const chunks = await this.run(
      ({ ctx }, options) => Array.fromAsync(ctx.llm.stream(options)),
      options,
    );
    const blocks = chunks.flatMap(({ block }) => block ?? []);
    const { reason, replayState } = chunks.at(-1);
    const source = { kind: "model", provider: options.provider, model: options.model, replayState };
    return {
      chunks,
      reason,
      text: blocks
        .filter(({ type }) => type === "text")
        .map(({ text }) => text)
        .join(""),
      calls: blocks.filter(({ type }) => type === "tool-call"),
      usage: chunks.find(({ usage }) => usage)?.usage,
      message: { role: "assistant", content: blocks, source },
    };
  }

  /** Stores a PNG in DSH, and returns its image block. */
  image = (png) =>
    this.run(async ({ ctx }, base64) => {
      const attachment = await ctx
        .get("attachments")
        .saveImage({ data: Buffer.from(base64, "base64"), mediaType: "image/png" });
      return { type: "image", attachment };
    }, png.toString("base64"));

  /** A conversation with DSH's own agent loop: a new one, or the stored one with the id `resume`. */
  async chat(agentOptions, resume) {
    const id = resume ?? `session-${crypto.randomUUID()}`;
    await this.run(
      async ({ ctx, agents }, id, agentOptions, resume) => {
        const fresh = { sessionId: id, meta: { cwd: process.cwd() }, agentOptions };
        agents.set(
          id,
          await (resume
            ? ctx.agents.resume({ resumeSessionId: id, agentOptions })
            : ctx.agents.create(fresh)),
        );
      },
      id,
      agentOptions,
      Boolean(resume),
    );
    const prompt = (content) => ({ ...user(content), id: crypto.randomUUID() });
    return {
      id,
      /** Runs a turn. Returns how it ended, its last text and its tool results. */
      say: (content) => this.run(runTurn, id, prompt(content)),
      steer: (content) =>
        this.run(
          ({ agents }, id, message) => void agents.get(id).agent.steer(message),
          id,
          prompt(content),
        ),
      cancel: () =>
        this.run(({ agents }, id) => void agents.get(id).agent.cancel({ kind: "user" }), id),
      planMode: (isOn = true) =>
        this.run(
          ({ ctx, agents }, id, isOn) => void ctx.get("planMode").set(agents.get(id).agent, isOn),
          id,
          isOn,
        ),
      dispose: () => this.run(({ agents }, id) => agents.get(id).dispose(), id),
    };
  }

  async stop() {
    this.child.kill();
    await this.exited;
  }
}

const runTurn = async ({ ctx, agents }, id, message) => {
  const { agent } = agents.get(id);
  const log = () => agent.session.snapshotEvents?.() ?? agent.session.events;
  const before = log().length;
  agent.followup(message);
  await agent.whenIdle();
  await ctx.sessions.flush(agent.session);
  const events = (type) =>
    log()
      .slice(before)
      .filter((event) => event.type === type)
      .map(({ data }) => data);
  const answers = events("assistant/message").map(({ message }) => message.content);
  return {
    end: events("turn/end").at(-1).reason,
    answers,
    text: answers
      .at(-1)
      ?.filter(({ type }) => type === "text")
      .map(({ text }) => text)
      .join(""),
    results: events("tool/result").map(({ message }) =>
      message.role === "tool" ? message : message.content[0],
    ),
  };
};

export const text = (text) => ({ type: "text", text });
export const user = (content) => ({
  role: "user",
  source: { kind: "user" },
  content: typeof content === "string" ? [text(content)] : content,
});
export const result = (call, content, isError = false) => ({
  role: "tool",
  source: { kind: "tool", callId: call.id },
  toolCallId: call.id,
  content: user(content).content,
  isError,
});
