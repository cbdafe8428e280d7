// What the vendors' rules need to know about a tool's JSON Schema.
import { Ajv2020 } from "../libraries.mjs";

const ONE_OR_A_LIST = [
  "additionalItems",
  "additionalProperties",
  "allOf",
  "anyOf",
  "contains",
  "else",
  "if",
  "items",
  "not",
  "oneOf",
  "prefixItems",
  "propertyNames",
  "then",
  "unevaluatedItems",
  "unevaluatedProperties",
];
const BY_NAME = ["$defs", "definitions", "dependentSchemas", "patternProperties", "properties"];

const isObject = (value) => typeof value === "object" && value !== null && !Array.isArray(value);

/** A schema and all the schemas inside it. */
export function* subschemas(schema) {
  if (!isObject(schema)) return;
  yield schema;
  for (const [keyword, value] of Object.entries(schema)) {
    if (ONE_OR_A_LIST.includes(keyword))
      for (const inner of [value].flat()) yield* subschemas(inner);
    if (BY_NAME.includes(keyword))
      for (const inner of Object.values(value ?? {})) yield* subschemas(inner);
  }
}

/** The vendors go by this draft whatever a schema's `$schema` says. */
export const isDraft2020 = new Ajv2020().getSchema("https://json-schema.org/draft/2020-12/schema");
