// What the Anthropic Messages API refuses.
import { imageSize } from "../libraries.mjs";
import { layout } from "../signer.mjs";
import { isDraft2020, subschemas } from "./schemas.mjs";

const MAX_REQUEST_BYTES = 32_000_000;
const MAX_IMAGE_BASE64 = 5 * 1024 * 1024;

export const blocks = (content) =>
  typeof content === "string" ? [{ type: "text", text: content }] : (content ?? []);

const ofType = (content, wanted) => blocks(content).filter(({ type }) => type === wanted);
const isThought = ({ type }) => type === "thinking" || type === "redacted_thinking";
const signatureOf = (thought) => thought.signature ?? thought.data;
const broken = (rule, message) => ({ rule, message });

/** Each block with its path, those inside results too. */
function* allBlocks(messages) {
  for (const [at, { content }] of messages.entries()) {
    for (const [index, block] of blocks(content).entries()) {
      const path = `messages.${at}.content.${index}`;
      yield [path, block];
      if (block.type !== "tool_result" || !Array.isArray(block.content)) continue;
      for (const [inner, part] of block.content.entries())
        yield [`${path}.tool_result.content.${inner}`, part];
    }
  }
}

function* tool({ type, input_schema: schema }, at) {
  if (type?.startsWith("web_search_")) return;
  const path = `tools.${at}.custom.input_schema`;
  if (schema?.type !== "object")
    return yield broken("schema-root", `${path}.type: Input should be 'object'`);
  if (["oneOf", "anyOf", "allOf"].some((key) => key in schema)) {
    yield broken(
      "schema-root",
      `${path}: input_schema does not support oneOf, allOf, or anyOf at the top level`,
    );
  }
  for (const { properties } of subschemas(schema)) {
    if (Object.keys(properties ?? {}).every((key) => /^[\w.-]{1,64}$/.test(key))) continue;
    yield broken(
      "schema-key",
      `${path}.properties: Property keys should match pattern '^[a-zA-Z0-9_.-]{1,64}$'`,
    );
  }
  if (!isDraft2020(schema)) {
    yield broken(
      "schema-draft",
      `${path}: JSON schema is invalid. It must match JSON Schema draft 2020-12 (https://json-schema.org/draft/2020-12).`,
    );
  }
}

function* budget({ thinking, max_tokens: limit }) {
  if (thinking?.type !== "enabled") return;
  if (!(thinking.budget_tokens >= 1024)) {
    yield broken(
      "thinking-budget",
      "thinking.enabled.budget_tokens: Input should be greater than or equal to 1024",
    );
  }
  if (thinking.budget_tokens >= limit)
    yield broken("thinking-budget", "`max_tokens` must be greater than `thinking.budget_tokens`.");
}

function longestSide(base64) {
  try {
    const { width, height } = imageSize(Buffer.from(base64, "base64"));
    return Math.max(width, height);
  } catch {
    return undefined;
  }
}

function* images(located) {
  const all = located.filter(([, { type }]) => type === "image");
  const limit = all.length > 20 ? 2000 : 8000;
  for (const [path, { source }] of all) {
    if (source.data.length > MAX_IMAGE_BASE64) {
      yield broken(
        "image-bytes",
        `${path}.image.source.base64: image exceeds 5 MB maximum: ${source.data.length} bytes > ${MAX_IMAGE_BASE64} bytes`,
      );
    }
    const side = longestSide(source.data);
    if (side === undefined) yield broken("image-data", "Could not process image");
    if (side > limit) {
      const scope = all.length > 20 ? " for many-image requests" : "";
      yield broken(
        "image-pixels",
        `${path}.image.source.base64.data: At least one of the image dimensions exceed max allowed size${scope}: ${limit} pixels`,
      );
    }
  }
}

function* text(block, place) {
  if (block.text === "")
    yield broken("blank-text", `${place}: text content blocks must be non-empty`);
  else if (!/\S/.test(block.text))
    yield broken("blank-text", `${place}: text content blocks must contain non-whitespace text`);
}

function* errorResult({ content }, path) {
  if (!content?.length) {
    yield broken(
      "error-result",
      `${path}.tool_result: content cannot be empty if \`is_error\` is true`,
    );
  }
  if (blocks(content).some(({ type }) => type !== "text")) {
    yield broken(
      "error-result",
      `${path}.tool_result: all content must be type \`text\` if \`is_error\` is true`,
    );
  }
}

function* callIds(located) {
  const seen = new Set();
  for (const [path, { type, id }] of located) {
    if (type !== "tool_use") continue;
    if (!/^[\w-]+$/.test(id ?? ""))
      yield broken(
        "call-id",
        `${path}.tool_use.id: String should match pattern '^[a-zA-Z0-9_-]+$'`,
      );
    if (seen.has(id)) yield broken("call-id", `${path}: \`tool_use\` ids must be unique`);
    seen.add(id);
  }
}

/** The API joins neighbouring messages of one role. `at` is where the first of them stood. */
function turns(messages) {
  const joined = [];
  for (const [at, { role, content }] of messages.entries()) {
    if (joined.at(-1)?.role === role) joined.at(-1).content.push(...blocks(content));
    else joined.push({ at, role, content: [...blocks(content)] });
  }
  return joined;
}

function* pairs(messages) {
  let open = new Set();
  for (const { at, content } of [...turns(messages), { at: messages.length, content: [] }]) {
    const leading = content.findIndex(({ type }) => type !== "tool_result");
    for (const { tool_use_id: id } of leading < 0 ? content : content.slice(0, leading)) {
      if (!open.delete(id)) yield unexpectedResult(at, id);
    }
    if (open.size > 0) {
      yield broken(
        "call-without-result",
        `messages.${at - 1}: \`tool_use\` ids were found without \`tool_result\` blocks immediately after: ${[...open].join(", ")}. Each \`tool_use\` block must have a corresponding \`tool_result\` block in the next message.`,
      );
    }
    for (const late of leading < 0 ? [] : ofType(content.slice(leading), "tool_result"))
      yield unexpectedResult(at, late.tool_use_id);
    open = new Set(ofType(content, "tool_use").map(({ id }) => id));
  }
}

const unexpectedResult = (at, id) =>
  broken(
    "result-without-call",
    `messages.${at}: unexpected \`tool_use_id\` found in \`tool_result\` blocks: ${id}. Each \`tool_result\` block must have a corresponding \`tool_use\` block in the previous message.`,
  );

function* signature(thought, path, signer) {
  const signed = signer.verify(signatureOf(thought));
  if (signed && signed.reasoning === (thought.thinking ?? "")) return;
  const wordings = {
    usual: `${path}: Invalid \`signature\` in \`thinking\` block`,
    other: `${path}: Invalid \`data\` in \`redacted_thinking\` block`,
    vague: "Invalid request data",
  };
  yield broken("signature", wordings[signer.wording]);
}

/** The latest answer may have been cut short, but what is there of it has to be in its own order. */
function* latestAnswer(messages, signer) {
  const at = messages.findLastIndex(({ role }) => role === "assistant");
  const content = blocks(messages[at]?.content);
  const sent = layout(content.map((block) => ({ ...block, signature: signatureOf(block) })));
  for (const thought of content.filter(isThought)) {
    const answer = signer.verify(signatureOf(thought))?.answer ?? [];
    const issued = layout(answer);
    const throughLastThought = issued.findLastIndex((kind) => !["text", "call"].includes(kind)) + 1;
    if (sent.slice(0, throughLastThought).every((kind, index) => kind === issued[index])) continue;
    yield broken(
      "thinking-order",
      `messages.${at}.content.${content.indexOf(thought)}: \`thinking\` or \`redacted_thinking\` blocks in the latest assistant message cannot be modified. These blocks must remain as they were in the original response.`,
    );
  }
}

export function* violations({ body, bytes, signer }) {
  const { messages } = body;
  if (bytes > MAX_REQUEST_BYTES) {
    const message = "Request exceeds the maximum allowed number of bytes.";
    yield { rule: "request-size", message, status: 413, type: "request_too_large" };
  }
  for (const [at, declared] of (body.tools ?? []).entries()) yield* tool(declared, at);
  yield* budget(body);
  if (Array.isArray(body.system)) for (const block of body.system) yield* text(block, "system");
  for (const [at, { role, content }] of messages.entries()) {
    // A system message may carry settings alone.
    if (content.length > 0 || role === "system") continue;
    yield broken("blank-text", `messages.${at}: all messages must have non-empty content`);
  }
  const located = [...allBlocks(messages)];
  for (const [path, block] of located) {
    if (block.type === "text") yield* text(block, "messages");
    if (block.is_error) yield* errorResult(block, path);
    if (isThought(block)) yield* signature(block, path, signer);
  }
  yield* images(located);
  yield* callIds(located);
  yield* pairs(messages);
  yield* latestAnswer(messages, signer);
  if (messages.findLast(({ role }) => role !== "system")?.role === "assistant") {
    yield broken(
      "last-message",
      "This model does not support assistant message prefill. The conversation must end with a user message.",
    );
  }
}

export const refusal = ({ message, status = 400, type = "invalid_request_error" }) => ({
  status,
  body: { type: "error", error: { type, message } },
});
