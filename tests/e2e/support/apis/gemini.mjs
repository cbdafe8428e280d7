// The Gemini API, for the scripted model.
import { parsedExactly } from "../json.mjs";

export * as rules from "../rules/gemini.mjs";
export const name = "gemini";
export const path = /\/models\/(.+):streamGenerateContent$/;

const textOf = (parts = []) => parts.flatMap(({ text }) => text ?? []).join("\n");

/** A result is any object. Clients put the text under one key of it. */
function resultText(response) {
  const text = response.content ?? response.output ?? response.result ?? response.error;
  return typeof text === "string" ? text : JSON.stringify(response);
}

/** Calls need no id here, so a name stands in for a missing one. There is no mark for a failed call. */
function items(role, part) {
  const { text, thought, thoughtSignature: signature, inlineData } = part;
  const { functionCall: call, functionResponse: result } = part;
  const signed = signature ? { signature } : {};
  if (thought) return { role, reasoning: text, signature };
  if (inlineData) return { role, image: inlineData.data };
  if (call)
    return { role, call: call.id || call.name, name: call.name, args: call.args, ...signed };
  if (result) {
    return [
      { role, result: result.id || result.name, text: resultText(result.response) },
      ...(result.parts ?? []).map((inner) => items(role, inner)),
    ];
  }
  return text === undefined ? { role, other: part } : { role, text, ...signed };
}

export const view = (body, pathname) => ({
  model: decodeURIComponent(pathname.match(path)[1]),
  effort: body.generationConfig?.thinkingConfig?.thinkingLevel,
  maxTokens: body.generationConfig?.maxOutputTokens,
  temperature: body.generationConfig?.temperature,
  system: textOf(body.systemInstruction?.parts),
  tools: (body.tools ?? [])
    .flatMap(({ functionDeclarations }) => functionDeclarations ?? [])
    .map(({ name, description, parameters, parametersJsonSchema }) => ({
      name,
      description,
      schema: parametersJsonSchema ?? parameters,
    })),
  items: body.contents.flatMap(({ role, parts }) =>
    parts.flatMap((part) => items(role === "model" ? "assistant" : role, part)),
  ),
});

const failure = (code, status, message, details) => ({
  status: code,
  body: { error: { code, message, status, details } },
});
const detail = (type, fields) => [{ "@type": `type.googleapis.com/google.rpc.${type}`, ...fields }];

export const errors = {
  auth: failure(
    400,
    "INVALID_ARGUMENT",
    "API key not valid. Please pass a valid API key.",
    detail("ErrorInfo", { reason: "API_KEY_INVALID" }),
  ),
  "rate-limit": failure(
    429,
    "RESOURCE_EXHAUSTED",
    "Resource exhausted. Please retry in 1s.",
    detail("RetryInfo", { retryDelay: "1s" }),
  ),
  quota: failure(
    429,
    "RESOURCE_EXHAUSTED",
    "You exceeded your current quota, please check your plan and billing details.",
    detail("QuotaFailure", {
      violations: [{ quotaId: "GenerateRequestsPerDayPerProjectPerModel" }],
    }),
  ),
  "no-credit": failure(429, "RESOURCE_EXHAUSTED", "Your prepayment credits are depleted."),
  overflow: failure(
    400,
    "INVALID_ARGUMENT",
    "The input token count (1200000) exceeds the maximum number of tokens allowed (1000000).",
  ),
  server: failure(500, "INTERNAL", "An internal error has occurred."),
  overloaded: failure(503, "UNAVAILABLE", "The model is overloaded. Please try again later."),
  "no-model": failure(
    404,
    "NOT_FOUND",
    "models/no-such-model is not found for API version v1beta, or is not supported for generateContent.",
  ),
};

/** Gemini signs the first call of an answer, or else its last text, and never a thought. */
export const signed = (blocks) =>
  [blocks.find(({ name }) => name) ?? blocks.findLast(({ deltas }) => deltas)].filter(Boolean);

/** It gives a call no id. */
export const callId = () => undefined;

function parts({ reasoning, deltas, id, name, raw, signature: thoughtSignature }) {
  if (reasoning !== undefined) return [{ text: reasoning, thought: true }];
  if (name) return [{ functionCall: { id, name, args: parsedExactly(raw) }, thoughtSignature }];
  return deltas.map((text, at) =>
    at === deltas.length - 1 ? { text, thoughtSignature } : { text },
  );
}

const FINISH_REASONS = { "max-tokens": "MAX_TOKENS", filter: "SAFETY" };

export function* events({ id, model, blocks, usage, end, breaksOff }) {
  const data = (fields) => `data: ${JSON.stringify(fields)}\r\n\r\n`;
  const chunk = (parts, finishReason, usageMetadata) =>
    data({
      candidates: [{ content: { role: "model", parts }, finishReason, index: 0 }],
      usageMetadata,
      modelVersion: model,
      responseId: `response-${id}`,
    });
  // The API parses a call's arguments itself, and passes on no call that it cannot parse.
  const isMalformed = ({ name, raw }) => name && parsedExactly(raw) === undefined;
  for (const part of blocks.filter((block) => !isMalformed(block)).flatMap(parts))
    yield chunk([part]);
  if (end === "in-stream") yield data(errors.overloaded.body);
  if (breaksOff) return;
  const reason = blocks.some(isMalformed) ? "MALFORMED_FUNCTION_CALL" : "STOP";
  const promptTokenCount = usage.input + usage.cached;
  yield chunk([], FINISH_REASONS[end] ?? reason, {
    promptTokenCount,
    cachedContentTokenCount: usage.cached,
    candidatesTokenCount: usage.output,
    totalTokenCount: promptTokenCount + usage.output,
  });
}
