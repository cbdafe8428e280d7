// Makes up the parts of a conversation. Every text is numbered, so that each can be looked for on its own.
import { call, foreign, thought } from "./dialogue.mjs";
import { result, text, user } from "./dsh.mjs";
import { png } from "./png.mjs";
import { AWKWARD_IDS, AWKWARD_SCHEMAS, LOOKALIKES, ODD_KEYS, object } from "./samples.mjs";
import { PROBE, probe } from "./stage.mjs";

const IDS = Object.values(AWKWARD_IDS).flat(2);
const TEXTS = Object.values(LOOKALIKES).flat();
const SCHEMAS = Object.values(AWKWARD_SCHEMAS).map(({ schema }) => schema);
const LEAVES = [
  { type: "string", minLength: 1 },
  { type: ["integer", "null"], exclusiveMinimum: 0 },
  { type: "array" },
  { type: "object", additionalProperties: true },
  { enum: ["a", 1, null] },
  { const: 5 },
  { type: "string", nullable: true, examples: "not a list" },
  { $ref: "#/$defs/missing" },
  { type: "file" },
  {},
  true,
];

export class Author {
  #random;
  #images;
  #texts = 0;

  /** `images` are image blocks, each of which it uses at most once. */
  constructor(random, images) {
    this.#random = random;
    this.#images = [...images];
  }

  static async withImages(random, dsh, count) {
    const images = [];
    for (let at = 0; at < count; at++) images.push(await dsh.image(png()));
    return new Author(random, images);
  }

  #mark = (kind) => `${kind}-${String(++this.#texts).padStart(4, "0")}`;

  #words(kind) {
    const mark = this.#mark(kind);
    return this.#random.oneIn(4) ? `${this.#random.pick(TEXTS)}\n${mark}` : `The ${mark}.`;
  }

  #blank = () => this.#random.pick(["", " ", "\n\n"]);

  #content(kind, least) {
    return this.#random.list(least, 3, () => {
      if (this.#random.oneIn(5)) return text(this.#blank());
      if (this.#random.oneIn(4) && this.#images.length > 0) return this.#images.pop();
      return text(this.#words(kind));
    });
  }

  #schema(depth) {
    const random = this.#random;
    if (depth === 0) return random.pick(LEAVES);
    const inner = () => this.#schema(random.between(0, depth - 1));
    return random.pick([
      () => this.#object(depth),
      () => ({ type: "array", items: inner() }),
      () => ({ type: "array", items: random.list(1, 2, inner) }),
      () => ({ [random.pick(["anyOf", "oneOf", "allOf"])]: random.list(1, 3, inner) }),
      () => ({ type: "object", additionalProperties: inner() }),
      () => ({ ...this.#object(depth), not: inner() }),
    ])();
  }

  #object(depth) {
    const random = this.#random;
    const keys = random.shuffled([...ODD_KEYS, "path", "type", "items", "properties", "$ref"]);
    const used = keys.slice(0, random.between(0, 3));
    const entries = used.map((key) => [key, this.#schema(random.between(0, depth - 1))]);
    return object(Object.fromEntries(entries), { required: used.slice(0, 1) });
  }

  tools() {
    const random = this.#random;
    const others = random.list(0, 4, (_, at) => ({
      name: `${random.pick(["tool_", "mcp__server__get.", "工具 "])}${at}`,
      description: `The ${this.#mark("tool")}.`,
      parameters: random.oneIn(3) ? random.pick(SCHEMAS) : this.#schema(3),
    }));
    return [PROBE, ...others];
  }

  prompt = () => user(this.#content("prompt", 1));

  /** The results of `calls`, in any order unless ids repeat. An interrupted turn may have lost some. */
  results(calls, { mayLose = false } = {}) {
    const random = this.#random;
    const areDistinct = new Set(calls.map(({ id }) => id)).size === calls.length;
    const kept = calls.filter(() => !(mayLose && areDistinct && random.oneIn(6)));
    const results = kept.map((made) => result(made, this.#content("result", 0), random.oneIn(3)));
    return areDistinct && random.oneIn(3) ? random.shuffled(results) : results;
  }

  #foreignCall() {
    const random = this.#random;
    const ask = this.#mark("question");
    const made = call(random.oneIn(3) ? this.#mark("toolu") : random.pick(IDS), ask);
    if (random.oneIn(8)) return { ...made, name: "a tool.that is gone" };
    return random.oneIn(8) ? { ...made, arguments: `{"ask": ${ask}` } : made;
  }

  /** An answer of another plugin's provider, and what follows it. */
  foreignRound() {
    const random = this.#random;
    const content = random.list(0, 4, () =>
      random.pick([
        () => thought(this.#words("thought")),
        () => text(random.oneIn(3) ? this.#blank() : this.#words("answer")),
        () => this.#foreignCall(),
        () => this.#foreignCall(),
      ])(),
    );
    const calls = content.filter(({ type }) => type === "tool-call");
    const results = this.results(calls, { mayLose: true });
    // Compaction may have taken a result's call away.
    if (random.oneIn(8)) results.push(...this.results([{ id: this.#mark("lost") }]));
    const hasPrompt = results.length === 0 || random.oneIn(3);
    return [foreign(...content), ...results, ...(hasPrompt ? [this.prompt()] : [])];
  }

  /** A reply of the scripted model, with as much variety as `backend` can carry. */
  reply(backend) {
    const random = this.#random;
    const calls = random.list(0, backend.parallel ? 3 : 1, (_, at) => ({
      ...probe(this.#mark("question")),
      // Some vendors number the calls of each answer from zero.
      id: random.oneIn(3) ? `${random.pick(["call_", "probe:"])}${at}` : undefined,
    }));
    const thoughts = random.list(0, 2, () => ({ reasoning: this.#words("thought") }));
    const hasText = calls.length === 0 || random.oneIn(2);
    const texts = hasText ? [{ text: this.#words("answer") }] : [];
    if (backend.adaptReply)
      return { ...thoughts[0], ...texts[0], calls: calls.length > 0 ? calls : undefined };
    // A model never ends on a thought unless it is cut off.
    const said = [...texts, ...calls];
    const blocks = said.flatMap((block, at) => [
      ...(at === 0 || random.oneIn(2) ? thoughts.splice(0, 1) : []),
      block,
    ]);
    return { blocks };
  }
}
