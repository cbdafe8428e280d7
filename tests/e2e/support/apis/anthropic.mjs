// The Anthropic Messages API, for the scripted model.
import { blocks } from "../rules/anthropic.mjs";

export * as rules from "../rules/anthropic.mjs";
export const name = "anthropic";
export const path = /^\/v1\/messages$/;

const textOf = (content) =>
  blocks(content)
    .flatMap((block) => block.text ?? [])
    .join("\n");

function items(role, block) {
  switch (block.type) {
    case "text":
      return { role, text: block.text };
    case "image":
      return { role, image: block.source.data };
    case "thinking":
      return { role, reasoning: block.thinking, signature: block.signature };
    case "redacted_thinking":
      return { role, reasoning: "", signature: block.data };
    case "tool_use":
      return { role, call: block.id, name: block.name, args: block.input };
    case "tool_result":
      return [
        {
          role,
          result: block.tool_use_id,
          text: textOf(block.content),
          isError: block.is_error === true,
        },
        ...blocks(block.content)
          .filter(({ type }) => type === "image")
          .map((image) => items(role, image)),
      ];
    default:
      return { role, other: block };
  }
}

export const view = (body) => ({
  model: body.model,
  effort: body.output_config?.effort,
  maxTokens: body.max_tokens,
  temperature: body.temperature,
  system: textOf(body.system),
  tools: (body.tools ?? []).map(({ name, description, input_schema }) => ({
    name,
    description,
    schema: input_schema,
  })),
  items: body.messages.flatMap(({ role, content }) =>
    blocks(content).flatMap((block) => items(role, block)),
  ),
});

const failure = (status, type, message, headers) => ({
  status,
  headers,
  body: { type: "error", error: { type, message } },
});

export const errors = {
  auth: failure(401, "authentication_error", "invalid x-api-key"),
  "rate-limit": failure(429, "rate_limit_error", "Rate limited", { "retry-after": "1" }),
  quota: failure(429, "rate_limit_error", "Usage limit reached", {
    "anthropic-ratelimit-unified-status": "rejected",
    "anthropic-ratelimit-unified-reset": "4102444800",
    "anthropic-ratelimit-unified-representative-claim": "five_hour",
  }),
  "no-credit": failure(
    400,
    "invalid_request_error",
    "Your credit balance is too low to access the Anthropic API.",
  ),
  overflow: failure(
    400,
    "invalid_request_error",
    "prompt is too long: 1200000 tokens > 1000000 maximum",
  ),
  server: failure(500, "api_error", "Internal server error"),
  overloaded: failure(529, "overloaded_error", "Overloaded"),
  "no-model": failure(404, "not_found_error", "model: no such model"),
};

const event = (type, fields) => `event: ${type}\ndata: ${JSON.stringify({ type, ...fields })}\n\n`;

/** A block as it starts, and its deltas. */
function streamed({ reasoning, redacted, signature, deltas, id, name, raw }) {
  if (redacted) return [{ type: "redacted_thinking", data: signature }, []];
  if (reasoning !== undefined) {
    return [
      { type: "thinking", thinking: "", signature: "" },
      [
        { type: "thinking_delta", thinking: reasoning },
        { type: "signature_delta", signature },
      ],
    ];
  }
  if (deltas)
    return [{ type: "text", text: "" }, deltas.map((text) => ({ type: "text_delta", text }))];
  return [
    { type: "tool_use", id, name, input: {} },
    [raw.slice(0, 3), raw.slice(3)].map((partial_json) => ({
      type: "input_json_delta",
      partial_json,
    })),
  ];
}

function searched(pages) {
  const id = "srvtoolu_1";
  const content = Array.isArray(pages)
    ? pages.map((page) => ({ type: "web_search_result", encrypted_content: "x", ...page }))
    : { type: "web_search_tool_result_error", error_code: pages };
  return [
    [{ type: "server_tool_use", id, name: "web_search", input: {} }, []],
    [{ type: "web_search_tool_result", tool_use_id: id, content }, []],
  ];
}

const STOP_REASONS = { "max-tokens": "max_tokens", filter: "refusal" };

export function* events({ id, model, blocks, usage, end, breaksOff, stopReason }) {
  const counts = {
    input_tokens: usage.input,
    cache_read_input_tokens: usage.cached,
    cache_creation_input_tokens: 0,
    output_tokens: 1,
  };
  yield event("message_start", {
    message: {
      id: `msg_${id}`,
      type: "message",
      role: "assistant",
      model,
      content: [],
      usage: counts,
    },
  });
  const content = blocks.flatMap((block) =>
    block.search ? searched(block.search) : [streamed(block)],
  );
  for (const [index, [content_block, changes]] of content.entries()) {
    yield event("content_block_start", { index, content_block });
    for (const delta of changes) yield event("content_block_delta", { index, delta });
    if (index === content.length - 1 && breaksOff) break;
    yield event("content_block_stop", { index });
  }
  if (end === "in-stream") yield event("error", errors.overloaded.body);
  if (breaksOff) return;
  const usual = STOP_REASONS[end] ?? (blocks.some(({ name }) => name) ? "tool_use" : "end_turn");
  const stop_reason = stopReason === undefined ? usual : stopReason;
  yield event("message_delta", {
    delta: { stop_reason, stop_sequence: null },
    usage: { output_tokens: usage.output },
  });
  yield event("message_stop");
}
