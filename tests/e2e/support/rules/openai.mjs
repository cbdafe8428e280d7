// The rules that OpenAI's two APIs share.
import { subschemas } from "./schemas.mjs";

const NOT_AT_ROOT = ["oneOf", "anyOf", "allOf", "enum", "const", "not"];

export function* functionSchema({ name, parameters }, param) {
  if (parameters === undefined) return;
  const broken = (rule, why) => ({
    rule,
    message: `Invalid schema for function '${name}': ${why}`,
    code: "invalid_function_parameters",
    param,
  });
  if (parameters?.type !== "object" || NOT_AT_ROOT.some((key) => key in parameters)) {
    yield broken(
      "schema-root",
      "schema must have type 'object' and not have 'oneOf'/'anyOf'/'allOf'/'enum'/'const'/'not' at the top level.",
    );
  }
  for (const { type, items } of subschemas(parameters)) {
    if (Array.isArray(items))
      yield broken("schema-items", `${JSON.stringify(items)} is not of type 'object', 'boolean'.`);
    if (items === undefined && [type].flat().includes("array"))
      yield broken("schema-items", "array schema missing items.");
  }
}

export function* idLength(rule, param, id, limit) {
  if (!id) {
    const message = `Invalid '${param}': empty string. Expected a string with minimum length 1, but got an empty string instead.`;
    yield { rule, message, param, code: "empty_string" };
  } else if (id.length > limit) {
    const message = `Invalid '${param}': string too long. Expected a string with maximum length ${limit}, but got a string with length ${id.length} instead.`;
    yield { rule, message, param, code: "string_above_max_length" };
  }
}

export const refusal = ({ message, status = 400, param = null, code = null }) => ({
  status,
  body: { error: { message, type: "invalid_request_error", param, code } },
});
