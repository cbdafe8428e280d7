// A seeded working day in real DSH, on one provider, against the scripted model with its vendor's prompt cache.
import assert from "node:assert/strict";
import { once } from "node:events";
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { PromptCache } from "./cache.mjs";
import { Dsh, text } from "./dsh.mjs";
import { createHome, write } from "./home.mjs";
import { startModel } from "./model.mjs";
import { png } from "./png.mjs";
import { Random } from "./random.mjs";
import { probe } from "./stage.mjs";

const PI_APIS = {
  anthropic: "anthropic-messages",
  responses: "openai-responses",
  "chat-completions": "openai-completions",
};

/** DSH's own provider for a vendor's API. */
export const direct = (api) => ({
  route: "direct",
  model: "able",
  setUp: () => ({ env: { DIRECT_KEY: "made-up-key" } }),
  rows({ url }) {
    const models = [{ id: "able", contextWindow: 1_000_000, input: ["text", "image"] }];
    const baseURL = api === "anthropic" ? url : `${url}/v1`;
    const providers = { direct: { api: PI_APIS[api], baseURL, apiKeyEnv: "DIRECT_KEY", models } };
    return [{ id: "llm-pi-ai", disabled: false, config: { providers } }];
  },
});

const bash = (command) => ({ name: "bash", args: { command, description: "Runs a check" } });
const TURN_TIMEOUT_MS = 120_000;
const SUBAGENT = "Work as a subagent";

class Day {
  /** `{ during, input, cached }` for each model request. */
  requests = [];
  steps = 0;
  #cache = new PromptCache();
  #replies = [];
  #during;

  constructor(backend, seed) {
    this.backend = backend;
    this.random = new Random(seed);
  }

  async begin() {
    this.model = await startModel((view) => {
      const { input, cached } = this.#cache.use(view);
      this.requests.push({ during: this.#during, input, cached });
      this.model.requests.fill(undefined);
      const reply = {
        ...this.#replyTo(view),
        usage: { input: input - cached, cached, output: 20 },
      };
      return this.backend.adaptReply?.(reply, view) ?? reply;
    });
    this.home = await createHome(this.backend, this.model);
    await this.#startDsh();
  }

  async #startDsh(resume) {
    this.dsh = await Dsh.start(this.home, [
      { id: "subagent", config: { maxActiveSubagents: 24 } },
      ...(this.backend.rows?.(this.model) ?? []),
    ]);
    this.chat = await this.dsh.chat(
      { provider: this.backend.route, model: this.backend.model },
      resume,
    );
  }

  async #stopDsh() {
    this.steps += await this.dsh.run(({ requests }) => requests.length);
    await this.dsh.stop();
  }

  async end() {
    await this.#stopDsh();
    this.model.close();
    assert.deepEqual(
      this.model.refusals.map(({ message }) => message),
      [],
    );
  }

  #replyTo({ items }) {
    const said = items.map(({ text }) => text).join();
    if (!said.includes(SUBAGENT) || said.includes("Turn 1:"))
      return this.#replies.shift() ?? { text: "Noted." };
    return said.includes("Output of 1501")
      ? { text: "The part is done." }
      : { calls: [probe("1501")] };
  }

  /** Lives through one kind of turn. */
  async live(kind) {
    this.#during = kind;
    this.dsh.onProbe = this.#output;
    const { promise, reject } = Promise.withResolvers();
    const timer = setTimeout(
      () => reject(new Error(`The turn "${kind}" does not end`)),
      TURN_TIMEOUT_MS,
    );
    await Promise.race([this[kind](), promise]).finally(() => clearTimeout(timer));
  }

  #output = ({ ask }) => `Output of ${ask}: ${"some lines of a file; ".repeat(ask / 22)}`;
  #read = () => probe(`${this.random.between(200, 1500)}`);
  #turns = 0;

  #say(replies, ...blocks) {
    this.#replies = replies;
    return this.chat.say([text(`Turn ${++this.#turns}: please go on with the work.`), ...blocks]);
  }

  async #work(rounds, ...blocks) {
    const replies = rounds.map((calls) => ({ text: "Let me look.", calls }));
    const { end } = await this.#say([...replies, { text: "That is done." }], ...blocks);
    assert.deepEqual(end, { kind: "completed" });
  }

  tools = () => this.#work(Array.from({ length: this.random.between(3, 9) }, () => [this.#read()]));

  failures = () =>
    this.#work([
      [bash(String.raw`printf '\033[32mok\033[0m %s\n' $(seq 40)`)],
      [bash(String.raw`printf '\033[31mFAILED\033[0m %s\n' $(seq 40); exit 1`)],
      [{ name: "read", args: { file_path: "/no/such/file" } }],
    ]);

  batch = () =>
    this.#work([Array.from({ length: this.random.between(12, 25) }, this.#read), [this.#read()]]);

  async stopInText() {
    const turn = this.#say([{ text: "The first half of an answer", end: "hang" }]);
    await once(this.dsh, "delta");
    await this.chat.cancel();
    await turn;
    await this.tools();
  }

  async stopInTools() {
    this.dsh.onProbe = () => this.chat.cancel().then(() => new Promise(() => {}));
    await this.#say([{ calls: [this.#read(), this.#read()] }]);
    this.dsh.onProbe = this.#output;
    await this.tools();
  }

  steering() {
    this.dsh.onProbe = (args) => this.chat.steer("Mind the tests.").then(() => this.#output(args));
    return this.#work([[this.#read()]]);
  }

  directory() {
    const cd = join(this.home.project, `part-${this.#turns}`);
    mkdirSync(cd);
    return this.#work([[{ name: "working_directory", args: { cd } }], [this.#read()]]);
  }

  async planMode() {
    for (const isOn of [true, false]) {
      await this.chat.planMode(isOn);
      await this.tools();
    }
  }

  async images() {
    const file_path = write(join(this.home.project, `${this.#turns}.png`), png(200));
    await this.#work(
      [[{ name: "read_image", args: { file_path } }]],
      await this.dsh.image(png(200)),
    );
  }

  async subagents(count = 24) {
    const ended = Promise.withResolvers();
    let running = count;
    this.dsh.on("subagent-end", () => --running === 0 && ended.resolve());
    this.dsh.onProbe = (args) =>
      args.ask === "100" ? ended.promise.then(() => "All have ended.") : this.#output(args);
    const call = (_, at) => ({
      name: "subagent",
      args: { description: `Part ${at}`, prompt: `${SUBAGENT} on part ${at}.` },
    });
    await this.#work([Array.from({ length: count }, call), [probe("100")]]);
  }

  pause() {
    this.#cache.pass(120);
    return this.tools();
  }

  async restart() {
    await this.#stopDsh();
    await this.#startDsh(this.chat.id);
    await this.tools();
  }
}

export const OFTEN = [
  "tools",
  "failures",
  "batch",
  "stopInText",
  "stopInTools",
  "steering",
  "directory",
  "images",
];

/** About 300 steps, in an order that follows from the seed. */
export function wholeDay(seed) {
  const random = new Random(seed);
  const kinds = [
    ...Array(5).fill(OFTEN).flat(),
    ...Array(5).fill("tools"),
    "planMode",
    "subagents",
    "pause",
    "restart",
  ];
  return ["tools", ...random.shuffled(kinds)];
}

/** DSH's steps, the model's requests, and the uncached tokens by the kind of turn. */
export async function runDay(backend, kinds, seed) {
  const day = new Day(backend, seed);
  await day.begin();
  try {
    for (const kind of kinds) await day.live(kind);
  } finally {
    await day.end();
  }
  const byKind = Object.fromEntries(kinds.map((kind) => [kind, 0]));
  for (const { during, input, cached } of day.requests) byKind[during] += input - cached;
  const uncached = Object.values(byKind).reduce((sum, tokens) => sum + tokens);
  return { steps: day.steps, requests: day.requests.length, uncached, byKind };
}
