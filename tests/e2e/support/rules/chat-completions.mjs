// What the vendors that speak Chat Completions refuse. The model's name says which vendor it is.
import { functionSchema, idLength } from "./openai.mjs";

export { refusal } from "./openai.mjs";

/** "deepseek", "kimi" or "openai". */
export const dialect = (model) => model.toLowerCase().match(/deepseek|kimi/)?.[0] ?? "openai";

function* pairs(messages) {
  let open = [];
  for (const { role, tool_calls: calls, tool_call_id: id } of [...messages, {}]) {
    if (role === "tool" && open.includes(id)) open.splice(open.indexOf(id), 1);
    else if (role === "tool") {
      const message =
        "Invalid parameter: messages with role 'tool' must be a response to a preceeding message with 'tool_calls'.";
      yield { rule: "result-without-call", message, param: "messages" };
    } else {
      if (open.length > 0) {
        const message = `An assistant message with 'tool_calls' must be followed by tool messages responding to each 'tool_call_id'. The following tool_call_ids did not have response messages: ${open.join(", ")}`;
        yield { rule: "call-without-result", message, param: "messages" };
      }
      open = (calls ?? []).map((call) => call.id);
    }
  }
}

function* openAi({ tools = [], messages }) {
  for (const [at, tool] of tools.entries())
    yield* functionSchema(tool.function, `tools[${at}].function.parameters`);
  for (const [at, { tool_calls: calls }] of messages.entries()) {
    for (const [index, { id }] of (calls ?? []).entries())
      yield* idLength("call-id", `messages[${at}].tool_calls[${index}].id`, id, 40);
  }
}

function* deepSeek({ messages }) {
  for (const [at, { tool_calls: calls, reasoning_content: reasoning }] of messages.entries()) {
    if (!calls?.length || typeof reasoning === "string") continue;
    const message = `Missing \`reasoning_content\` field in the assistant message at message index ${at}.`;
    yield { rule: "reasoning-content", message, code: "invalid_request_error" };
  }
}

export function* violations({ body }) {
  if (dialect(body.model) === "openai") yield* openAi(body);
  if (dialect(body.model) === "deepseek") yield* deepSeek(body);
  yield* pairs(body.messages);
}
