// The vendors' prompt caches. A token is four characters, and an image is 1,000 tokens.
import { hash } from "node:crypto";

const MINUTE = 60_000;
const IMAGE_TOKENS = 1000;
const LEAST_TOKENS = 1024;
/** How many blocks Anthropic looks back from a mark. */
const LOOK_BACK = 20;

/** Keys that name or sign a block. They have to match, but the model does not read them. */
const UNREAD = ["id", "tool_use_id", "call", "result", "signature"];

function tokensIn(value, key) {
  if (UNREAD.includes(key) || value === undefined) return 0;
  if (key === "image" || value?.type === "image") return IMAGE_TOKENS;
  if (typeof value !== "object" || value === null) return `${value}`.length / 4;
  return Object.entries(value).reduce((sum, [key, inner]) => sum + tokensIn(inner, key), 0);
}

const sorted = (_, value) =>
  value?.constructor === Object ? Object.fromEntries(Object.entries(value).sort()) : value;

/** Each block with the hash and the tokens of all up to it. */
function prefixes(key, blocks) {
  let digest = key;
  let tokens = 0;
  return blocks.map(({ cache_control: mark, ...block }) => {
    digest = hash("sha1", digest + JSON.stringify(block, sorted));
    tokens += tokensIn(block);
    return { digest, tokens, mark };
  });
}

/** Anthropic stores a prefix only at a mark, and finds one only near a mark. */
function anthropic({ model, body }) {
  const blocks = (content = []) =>
    typeof content === "string" ? [{ type: "text", text: content }] : content;
  const said = body.messages.flatMap(({ role, content }) =>
    blocks(content).map((block) => ({ role, ...block })),
  );
  const all = prefixes(model, [...(body.tools ?? []), ...blocks(body.system), ...said]);
  const isNearMark = (_, at) => all.slice(at, at + LOOK_BACK + 1).some(({ mark }) => mark);
  const lasting = (prefix) => ({ ...prefix, ms: (prefix.mark.ttl === "1h" ? 60 : 5) * MINUTE });
  return {
    all,
    sought: all.filter(isNearMark),
    stored: all.filter(({ mark }) => mark).map(lasting),
  };
}

/** OpenAI routes by the key, and then matches any prefix. */
function openAi({ model, body, headers, tools, system, items }) {
  const key = body.prompt_cache_key ?? headers["x-session-affinity"];
  const all = prefixes(`${model} ${key}`, [...tools, { system }, ...items]);
  return { all, sought: all, stored: all.map((prefix) => ({ ...prefix, ms: 10 * MINUTE })) };
}

export class PromptCache {
  #expiry = new Map();
  #now = 0;

  pass(minutes) {
    this.#now += minutes * MINUTE;
  }

  /** The tokens of a request, and how many of them are cached. */
  use(view) {
    const { all, sought, stored } = view.api === "anthropic" ? anthropic(view) : openAi(view);
    const hit = sought.findLast(({ digest }) => this.#expiry.get(digest) > this.#now);
    for (const { digest, tokens, ms } of stored)
      if (tokens >= LEAST_TOKENS) this.#expiry.set(digest, this.#now + ms);
    return { input: Math.round(all.at(-1).tokens), cached: Math.round(hit?.tokens ?? 0) };
  }
}
