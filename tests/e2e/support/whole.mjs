// For histories that a vendor does not take as they are: whatever form they were given, all their content arrived.
import assert from "node:assert/strict";
import { count, imageId } from "./exact.mjs";
import { parsed } from "./json.mjs";

const isBlank = (text) => text.trim() === "";
const escaped = (text) => JSON.stringify(text).slice(1, -1);

function strings(value) {
  if (typeof value === "string") return [value];
  return typeof value === "object" && value !== null ? Object.values(value).flatMap(strings) : [];
}

/** What to look for of a block. Keys of arguments may have been renamed, and reasoning may be left out. */
function pieces(block) {
  if (block.type === "text") return isBlank(block.text) ? [] : [block.text];
  if (block.type === "image") return [block.attachment.attachmentId];
  if (block.type !== "tool-call") return [];
  const args = parsed(block.arguments);
  return args ? strings(args).map(escaped) : (block.arguments.match(/[\w-]{6,}/g) ?? []);
}

function shown({ reasoning, text, image, args, raw }) {
  if (reasoning !== undefined) return [];
  return image ? imageId(image) : (text ?? raw ?? JSON.stringify(args));
}

/**
 * Answers and what lies between them keep their order. Inside one of these, APIs move calls behind text and images
 * behind results, and results may come in any order, so each kind keeps its order only among its own.
 */
function assertInOrder(messages, seen) {
  let start = 0;
  let lanes = new Map();
  for (const [at, { role, content }] of messages.entries()) {
    if (role === "assistant" || messages[at - 1]?.role === "assistant") {
      start = Math.max(start, ...lanes.values());
      lanes = new Map();
    }
    for (const block of content) {
      const lane = role === "tool" ? `${block.type} of result ${at}` : block.type;
      for (const piece of pieces(block)) {
        const found = seen.indexOf(piece, lanes.get(lane) ?? start);
        const fault = found < 0 && seen.includes(piece) ? "out of order" : "missing";
        assert.ok(found >= 0, `message ${at} (${role}): ${JSON.stringify(piece)} is ${fault}`);
        lanes.set(lane, found + piece.length);
      }
    }
  }
}

function assertNoneDoubled(messages, seen) {
  const all = messages.flatMap(({ content }) => content.flatMap(pieces));
  const sent = all.join("\n");
  for (const piece of new Set(all.filter(({ length }) => length > 8)))
    assert.ok(count(seen, piece) <= count(sent, piece), `${JSON.stringify(piece)} is doubled`);
}

/** `[call, result]` for each result: it answers the first open call of the latest answer that has its id. */
function paired(items) {
  let open = [];
  return items.flatMap((item, at) => {
    if (item.role === "assistant" && items[at - 1]?.role !== "assistant") open = [];
    if ("call" in item) open.push(item);
    const call = "result" in item ? open.findIndex(({ call }) => call === item.result) : -1;
    return call < 0 ? [] : [[open.splice(call, 1)[0], item]];
  });
}

function assertPaired(backend, messages, items) {
  const sent = messages.flatMap(({ role, content, toolCallId, isError }) => {
    if (role === "tool") return { role, result: toolCallId, content, isError };
    return content.map((block) =>
      block.type === "tool-call" ? { role, call: block.id, block } : { role },
    );
  });
  const got = paired(items);
  for (const [call, { content, isError }] of paired(sent)) {
    const texts = content.filter(({ type }) => type === "text").flatMap(pieces);
    // Anthropic's API takes no image in a result that is marked as failed, so there the text says it.
    const hasImage = content.some(({ type }) => type === "image");
    const isFailed = (got) =>
      got.isError || (hasImage && got.text.startsWith("[The tool call failed.]"));
    const isThisPair = ([gotCall, gotResult]) =>
      pieces(call.block).every((piece) => shown(gotCall).includes(piece)) &&
      texts.every((text) => gotResult.text.includes(text)) &&
      (backend.marksErrors === false || isFailed(gotResult) === isError);
    assert.ok(got.some(isThisPair), `the call ${call.block.arguments} is not with its own result`);
  }
}

/** `messages`, in the shape of the current DSH, are in `view`: each part once, in order, and results with their calls. */
export function assertWhole(backend, messages, view) {
  const { items } = backend.withoutAdditions(view);
  const seen = items.flatMap(shown).join("\n");
  assertInOrder(messages, seen);
  assertNoneDoubled(messages, seen);
  if (backend.history !== "structured") return;
  assertPaired(backend, messages, items);
  // Gemini's calls need no ids.
  if (view.api === "gemini") return;
  const ids = items.flatMap(({ call }) => call ?? []);
  assert.deepEqual(ids, [...new Set(ids)], "a call id repeats");
}
