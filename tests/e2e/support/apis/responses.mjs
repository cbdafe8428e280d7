// The OpenAI Responses API, for the scripted model.
import { callArguments } from "../json.mjs";
import { isToolList, toolsOf } from "../rules/responses.mjs";

export * as rules from "../rules/responses.mjs";
export const name = "responses";
export const path = /^(\/v1)?\/responses$/;

const parts = (content) => (typeof content === "string" ? [{ text: content }] : (content ?? []));
const textOf = (content) =>
  parts(content)
    .flatMap((part) => part.text ?? [])
    .join("\n");
const image = ({ image_url }) => ({
  role: "user",
  image: image_url.slice(image_url.indexOf(",") + 1),
});

function items(item) {
  switch (item.type ?? "message") {
    case "message":
      return parts(item.content).map((part) =>
        part.image_url ? image(part) : { role: item.role, text: part.text },
      );
    case "reasoning":
      return {
        role: "assistant",
        reasoning: textOf(item.summary),
        signature: item.encrypted_content,
      };
    case "function_call":
      return {
        role: "assistant",
        call: item.call_id,
        name: item.name,
        ...callArguments(item.arguments),
      };
    case "function_call_output":
      // This API has no flag for a failure.
      return [
        { role: "user", result: item.call_id, text: textOf(item.output), isError: false },
        ...parts(item.output)
          .filter((part) => part.image_url)
          .map(image),
      ];
    default:
      return { role: item.role, other: item };
  }
}

/** A "lite" request carries its tools and its system prompt as the first items of its input. */
export function view(body) {
  const input = body.input.filter((item) => !isToolList(item));
  return {
    model: body.model,
    effort: body.reasoning?.effort,
    maxTokens: body.max_output_tokens,
    temperature: body.temperature,
    system:
      body.instructions ||
      (["developer", "system"].includes(input[0]?.role) ? textOf(input.shift().content) : ""),
    tools: toolsOf(body).map(({ type, name, description, parameters }) => ({
      name: name ?? type,
      description,
      schema: parameters,
    })),
    items: input.flatMap(items),
  };
}

const failure = (status, type, code, message, more) => ({
  status,
  body: { error: { type, code, message, ...more } },
});

export const errors = {
  auth: failure(401, "invalid_request_error", "invalid_api_key", "Incorrect API key provided"),
  "rate-limit": failure(
    429,
    "requests",
    "rate_limit_exceeded",
    "Rate limit reached. Please try again in 1s.",
  ),
  quota: failure(429, "usage_limit_reached", null, "The usage limit has been reached", {
    plan_type: "plus",
    resets_at: 4_102_444_800,
  }),
  "no-credit": failure(
    429,
    "insufficient_quota",
    "insufficient_quota",
    "You exceeded your current quota.",
  ),
  overflow: failure(
    400,
    "invalid_request_error",
    "context_length_exceeded",
    "Your input exceeds the context window of this model.",
  ),
  server: failure(500, "server_error", null, "The server had an error"),
  overloaded: failure(503, "server_error", "server_is_overloaded", "The server is overloaded"),
  "foreign-reasoning": failure(
    400,
    "invalid_request_error",
    "invalid_encrypted_content",
    "The encrypted content could not be verified.",
  ),
  "no-model": failure(404, "invalid_request_error", "model_not_found", "The model does not exist"),
};

const event = (type, fields) => `event: ${type}\ndata: ${JSON.stringify({ type, ...fields })}\n\n`;

/** A block as the whole item, what that lacks when it starts, and its deltas. */
function streamed(
  { reasoning, signature, text, deltas, id, name, raw, search },
  suffix,
  phase,
  cited,
) {
  if (search) {
    const action = { type: "search", query: "a query" };
    return [{ type: "web_search_call", id: `ws_${suffix}`, status: "completed", action }, {}, []];
  }
  if (reasoning !== undefined) {
    const summary = reasoning ? [{ type: "summary_text", text: reasoning }] : [];
    const changes = summary.flatMap(({ text }) => [
      ["reasoning_summary_part.added", { summary_index: 0 }],
      ["reasoning_summary_text.delta", { summary_index: 0, delta: text }],
      ["reasoning_summary_text.done", { summary_index: 0, text }],
    ]);
    return [
      { type: "reasoning", id: `rs_${suffix}`, summary, encrypted_content: signature },
      { summary: [] },
      changes,
    ];
  }
  if (deltas) {
    const annotations = cited?.map((page) => ({
      type: "url_citation",
      start_index: 0,
      end_index: 1,
      ...page,
    }));
    const content = [{ type: "output_text", text, annotations }];
    return [
      { type: "message", id: `msg_${suffix}`, role: "assistant", phase, content },
      { content: [] },
      deltas.map((delta) => ["output_text.delta", { content_index: 0, delta }]),
    ];
  }
  return [
    {
      type: "function_call",
      id: `fc_${suffix}`,
      call_id: id,
      name,
      arguments: raw,
      status: "completed",
    },
    { arguments: "" },
    [["function_call_arguments.delta", { delta: raw }]],
  ];
}

const INCOMPLETE_REASONS = { "max-tokens": "max_output_tokens", filter: "content_filter" };

export function* events({ id, model, blocks, usage, end, breaksOff }) {
  const response = { id: `resp_${id}`, object: "response", created_at: 1, model };
  yield event("response.created", { response });
  const phase = blocks.some(({ name }) => name) ? "commentary" : "final_answer";
  const cited = blocks.find(({ search }) => search)?.search;
  const output = blocks.map((block, at) => streamed(block, `${id}_${at}`, phase, cited));
  for (const [output_index, [item, lacking, changes]] of output.entries()) {
    yield event("response.output_item.added", { output_index, item: { ...item, ...lacking } });
    for (const [type, fields] of changes)
      yield event(`response.${type}`, { output_index, item_id: item.id, ...fields });
    if (!breaksOff || output_index < output.length - 1)
      yield event("response.output_item.done", { output_index, item });
  }
  if (end === "in-stream")
    yield event("response.failed", {
      response: { ...response, error: errors.overloaded.body.error },
    });
  if (breaksOff) return;
  response.status = end ? "incomplete" : "completed";
  response.output = output.map(([item]) => item);
  const input_tokens = usage.input + usage.cached;
  response.usage = {
    input_tokens,
    input_tokens_details: { cached_tokens: usage.cached },
    output_tokens: usage.output,
    total_tokens: input_tokens + usage.output,
  };
  yield end
    ? event("response.incomplete", {
        response: { ...response, incomplete_details: { reason: INCOMPLETE_REASONS[end] } },
      })
    : event("response.completed", { response });
}
