// What the OpenAI Responses API refuses.
import { functionSchema, idLength } from "./openai.mjs";

export { refusal } from "./openai.mjs";

const MAX_ID_LENGTH = 64;
const PREFIXES = {
  message: "msg",
  reasoning: "rs",
  function_call: "fc",
  function_call_output: "fc",
};

export const isToolList = ({ type }) => type === "additional_tools";

/** The functions of a request: its own, those in its input, and those in namespaces. */
export const toolsOf = (body) =>
  [...(body.tools ?? []), ...body.input.filter(isToolList).flatMap((item) => item.tools)].flatMap(
    (tool) => tool.tools ?? tool,
  );

function* itemIds(input) {
  const seen = new Set();
  for (const [at, { id, type = "message" }] of input.entries()) {
    if (id === undefined || id === null) continue;
    const param = `input[${at}].id`;
    yield* idLength("item-id", param, id, MAX_ID_LENGTH);
    if (!id.startsWith(PREFIXES[type] ?? "")) {
      const message = `Invalid '${param}': '${id}'. Expected an ID that begins with '${PREFIXES[type]}'.`;
      yield { rule: "item-id", message, param, code: "invalid_value" };
    }
    if (seen.has(id)) {
      const message = `Duplicate item found with id ${id}. Remove duplicate items from your input and try again.`;
      yield { rule: "item-id", message, param: "input" };
    }
    seen.add(id);
  }
}

function* pairs(input) {
  const open = [];
  for (const [at, { type, call_id: id }] of input.entries()) {
    if (type !== "function_call" && type !== "function_call_output") continue;
    yield* idLength("call-id", `input[${at}].call_id`, id, MAX_ID_LENGTH);
    if (type === "function_call") open.push(id);
    else if (open.includes(id)) open.splice(open.indexOf(id), 1);
    else {
      const message = `No tool call found for function call output with call_id ${id}.`;
      yield { rule: "result-without-call", message, param: "input" };
    }
  }
  for (const id of open) {
    const message = `No tool output found for function call ${id}.`;
    yield { rule: "call-without-result", message, param: "input" };
  }
}

const isOutput = (item) =>
  item?.role === "assistant" || ["function_call", "reasoning"].includes(item?.type);

function* reasoning({ id, encrypted_content: encrypted }, next, signer) {
  if (!isOutput(next)) {
    const message = `Item '${id}' of type 'reasoning' was provided without its required following item.`;
    yield { rule: "lone-reasoning", message, param: "input" };
  }
  if (!encrypted && id) {
    const message = `Item with id '${id}' not found. Items are not persisted when \`store\` is set to false.`;
    yield { rule: "signature", message, param: "input", status: 404 };
  }
  if (!encrypted || signer.verify(encrypted)) return;
  const wordings = {
    usual: {
      message: `The encrypted content for item ${id} could not be verified.`,
      code: "invalid_encrypted_content",
    },
    other: { message: "Encrypted content organization_id did not match the target organization." },
    vague: {
      message: "There was an issue with your request. Please check your inputs and try again",
    },
  };
  yield { rule: "signature", ...wordings[signer.wording] };
}

export function* violations({ body, signer }) {
  const { input } = body;
  for (const [at, tool] of toolsOf(body).entries())
    yield* functionSchema(tool, `tools[${at}].parameters`);
  yield* itemIds(input);
  yield* pairs(input);
  for (const [at, item] of input.entries()) {
    if (item.type === "reasoning") yield* reasoning(item, input[at + 1], signer);
  }
}
