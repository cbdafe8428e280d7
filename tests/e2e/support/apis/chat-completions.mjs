// The OpenAI Chat Completions API, for the scripted model.
import { callArguments } from "../json.mjs";
import { dialect } from "../rules/chat-completions.mjs";

export * as rules from "../rules/chat-completions.mjs";
export const name = "chat-completions";
export const path = /^(\/v1)?\/chat\/completions$/;

const parts = (content) =>
  typeof content === "string" ? [{ type: "text", text: content }] : (content ?? []);
const textOf = (content) =>
  parts(content)
    .flatMap((part) => part.text ?? [])
    .join("\n");

function items({
  role,
  content,
  reasoning_content: reasoning,
  tool_calls: calls,
  tool_call_id: result,
}) {
  // This API has no mark for a failed call, so there is no `isError`.
  if (role === "tool") return { role: "user", result, text: textOf(content) };
  return [
    ...(reasoning ? [{ role, reasoning }] : []),
    ...parts(content)
      .filter(({ text }) => text !== "")
      .map(({ text, image_url: image }) =>
        image ? { role, image: image.url.split(",")[1] } : { role, text },
      ),
    ...(calls ?? []).map(({ id, function: { name, arguments: args } }) => ({
      role,
      call: id,
      name,
      ...callArguments(args),
    })),
  ];
}

export function view(body) {
  const start = body.messages.findIndex(({ role }) => role !== "system");
  return {
    model: body.model,
    effort: body.reasoning_effort,
    maxTokens: body.max_completion_tokens ?? body.max_tokens,
    temperature: body.temperature,
    system: body.messages
      .slice(0, start)
      .map(({ content }) => textOf(content))
      .join("\n"),
    tools: (body.tools ?? []).map(({ function: { name, description, parameters } }) => ({
      name,
      description,
      schema: parameters,
    })),
    items: body.messages.slice(start).flatMap(items),
  };
}

const failure = (status, code, message, headers) => ({
  status,
  headers,
  body: { error: { message, type: code, code } },
});

export const errors = {
  auth: failure(401, "invalid_api_key", "Incorrect API key provided."),
  "rate-limit": failure(429, "rate_limit_exceeded", "Rate limit reached.", { "retry-after": "1" }),
  quota: failure(429, "insufficient_quota", "You exceeded your current quota."),
  "no-credit": failure(402, "invalid_request_error", "Insufficient Balance"),
  overflow: failure(
    400,
    "context_length_exceeded",
    "This model's maximum context length is 1000000 tokens.",
  ),
  server: failure(500, "server_error", "The server had an error while processing your request."),
  overloaded: failure(503, "server_error", "The engine is currently overloaded."),
  "no-model": failure(404, "model_not_found", "The model does not exist."),
};

/** Kimi names the tool in its call ids, and numbers them through the conversation. */
export function callId({ usual, name, at, view }) {
  if (dialect(view.model) !== "kimi") return usual;
  const earlier = view.items.filter((item) => "call" in item).length;
  return `functions.${name}:${earlier + at}`;
}

/** This API signs nothing. */
export const signed = () => [];

const FINISH_REASONS = { "max-tokens": "length", filter: "content_filter" };

export function* events({ id, model, blocks, usage, end, breaksOff }) {
  const chunk = (fields) =>
    `data: ${JSON.stringify({ id: `chatcmpl-${id}`, object: "chat.completion.chunk", created: 1, model, ...fields })}\n\n`;
  const choice = (delta, finish_reason = null) =>
    chunk({ choices: [{ index: 0, delta, finish_reason }] });
  yield choice({ role: "assistant" });
  let calls = 0;
  for (const { reasoning, deltas = [], id, name, raw } of blocks) {
    if (reasoning) yield choice({ reasoning_content: reasoning });
    for (const content of deltas) yield choice({ content });
    if (!name) continue;
    const index = calls++;
    yield choice({
      tool_calls: [{ index, id, type: "function", function: { name, arguments: raw.slice(0, 3) } }],
    });
    yield choice({ tool_calls: [{ index, function: { arguments: raw.slice(3) } }] });
  }
  if (end === "in-stream") yield `data: ${JSON.stringify(errors.overloaded.body)}\n\n`;
  if (breaksOff) return;
  yield choice({}, FINISH_REASONS[end] ?? (calls > 0 ? "tool_calls" : "stop"));
  const prompt_tokens = usage.input + usage.cached;
  const counts = {
    prompt_tokens,
    completion_tokens: usage.output,
    total_tokens: prompt_tokens + usage.output,
  };
  yield chunk({
    choices: [],
    usage: { ...counts, prompt_tokens_details: { cached_tokens: usage.cached } },
  });
  yield "data: [DONE]\n\n";
}
