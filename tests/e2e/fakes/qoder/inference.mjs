// One request to the scripted model, as the events that the CLI passes on.
import { request } from "node:http";
import { json } from "node:stream/consumers";
import { serverEvents } from "../events.mjs";
import { state } from "./state.mjs";

function kindAndCode(status, message) {
  if (/too long/.test(message)) return ["invalid_request", 80411];
  if (/credit|Usage limit/.test(message)) return ["billing_error", 118];
  if (status === 401) return ["authentication_failed", 105];
  if (status === 413) return ["invalid_request", 80412];
  if (status === 429) return ["rate_limit", 500];
  return status >= 500 ? ["server_error", 10500] : ["unknown", 500];
}

/** Qoder words failures itself, so that only the code says what they are. */
function failure(status, { message }) {
  const [kind, code] = kindAndCode(status, message);
  return Object.assign(new Error("Request failed."), { kind, code });
}

function usage({ input_tokens, cache_read_input_tokens, output_tokens }, window) {
  const input = input_tokens + cache_read_input_tokens;
  const hidden = state().usage;
  const ratio = hidden === "none" ? {} : { context_usage_ratio: input / window };
  if (hidden || process.env.QODER_EXPOSE_TOKEN_USAGE !== "true")
    return { input_tokens: 0, output_tokens: 0, cache_read_input_tokens: 0, ...ratio };
  return { input_tokens: input, output_tokens, cache_read_input_tokens, ...ratio };
}

/** Yields stream events. A batch's calls stay open together and their deltas alternate, as with OpenAI-style models. */
export async function* infer(body, window, signal) {
  const response = await new Promise((resolve, reject) => {
    request(`${process.env.FAKE_QODER_MODEL_URL}/v1/messages`, { method: "POST", signal }, resolve)
      .on("error", reject)
      .end(JSON.stringify(body));
  });
  if (response.statusCode !== 200) throw failure(response.statusCode, (await json(response)).error);
  const calls = new Map();
  let counts;
  for await (const event of serverEvents(response)) {
    if (event.type === "error") throw failure(500, event.error);
    if (event.content_block?.type === "tool_use") calls.set(event.index, []);
    if (calls.has(event.index)) {
      calls.get(event.index).push(event);
      continue;
    }
    if (event.type === "message_start")
      [counts, event.message.usage] = [event.message.usage, { input_tokens: 0, output_tokens: 0 }];
    if (event.type === "message_delta") {
      for (let at = 0; at < 4; at++)
        yield* [...calls.values()].flatMap((events) => events[at] ?? []);
      event.usage = usage({ ...counts, ...event.usage }, window);
    }
    yield event;
  }
}
