// The first promise as an assertion: the model saw DSH's request, with nothing stale, lost, doubled or cut.
import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { parsed } from "./json.mjs";

const textOf = (blocks) => blocks.flatMap(({ text }) => text ?? []).join("\n");

function hostItems(role, block) {
  if (block.type === "text") return { role, text: block.text };
  if (block.type === "image") return { role, image: block.attachment.attachmentId };
  if (block.type === "tool-call")
    return { role, call: true, args: parsed(block.arguments || "{}") };
  if (block.type !== "tool-result") return [];
  const images = block.content
    .filter(({ type }) => type === "image")
    .map((image) => hostItems(role, image));
  return [
    { role, result: true, text: textOf(block.content), isError: block.isError === true },
    ...images,
  ];
}

/** The id under which DSH stores an image. */
export const imageId = (base64) =>
  `sha256:${createHash("sha256").update(base64, "base64").digest("hex")}`;

function modelItem({ role, text, image, call, args, result, isError, reasoning }) {
  if (reasoning !== undefined) return [];
  if (image) return { role: "user", image: imageId(image) };
  if (call)
    return { role, call: true, args: args?.unparsed_arguments === undefined ? args : undefined };
  return result ? { role: "user", result: true, text, isError } : { role, text };
}

/** APIs differ in whether adjacent texts stay apart, and in what goes between them. */
function merged(items) {
  const isText = (item) => item && !item.result && item.text !== undefined;
  const all = [];
  for (const item of items.map((item) =>
    isText(item) ? { ...item, text: item.text.replaceAll("\n", "") } : item,
  )) {
    if (isText(item) && isText(all.at(-1)) && all.at(-1).role === item.role)
      all.at(-1).text += item.text;
    else all.push(item);
  }
  return all;
}

export const count = (haystack, needle) => haystack.split(needle).length - 1;
const brief = (value) =>
  JSON.stringify(value, (_, part) =>
    part?.length > 200 && part.slice ? `${part.slice(0, 100)}…(${part.length})` : part,
  );

/** A request of any host version in the oldest one's shape, in which the prompt is apart and results are blocks. */
function normalized({ system, messages, ...request }) {
  const hasPrompt = messages[0].role === "system";
  const asBlock = (message) =>
    message.role === "tool"
      ? { role: "user", content: [{ ...message, type: "tool-result" }] }
      : message;
  return {
    ...request,
    system: hasPrompt ? textOf(messages[0].content) : system,
    // DSH shows these only to models that declare `toolUpdate`.
    messages: messages
      .slice(hasPrompt ? 1 : 0)
      .filter(({ role }) => role !== "developer")
      .map(asBlock),
  };
}

/** Why `view` is not what `request` asks for, or undefined if it is. */
export function mismatch(backend, hostRequest, view) {
  const request = normalized(hostRequest);
  const expected = request.messages.flatMap(({ role, content }) =>
    content.flatMap((block) => hostItems(role, block)),
  );
  const { system, tools, items } = backend.withoutAdditions(view);
  if (backend.history === "text") {
    const seen = [system, ...items.map((item) => item.text ?? "")].join("\n");
    const texts = [request.system, ...expected.map((item) => item.text)].filter(Boolean);
    let at = 0;
    for (const text of texts) {
      at = seen.indexOf(text, at);
      if (at < 0) return `missing or out of order: ${brief(text)}`;
      at += text.length;
    }
    const sent = [...texts, ...expected.map(({ args }) => JSON.stringify(args))].join("\n");
    const doubled = [...new Set(texts)]
      .slice(-50)
      .find((text) => text.length > 12 && count(seen, text) > count(sent, text));
    return doubled && `doubled: ${brief(doubled)}`;
  }
  if (system !== (request.system ?? "")) return `system prompt: ${brief(system)}`;
  const described = (list) => list.map(({ description }) => description).sort();
  const offered = described(tools);
  if (
    offered.length !== (request.tools ?? []).length ||
    !described(request.tools ?? []).every((text, at) => offered[at].startsWith(text))
  ) {
    return `tools: ${tools.map(({ name }) => name)}`;
  }
  const want = merged(expected);
  const got = merged(items.flatMap(modelItem));
  if (backend.marksErrors === false) for (const item of [...want, ...got]) delete item.isError;
  const at = [...want, undefined].findIndex(
    (item, at) => JSON.stringify(item) !== JSON.stringify(got[at]),
  );
  return at < 0 ? undefined : `item ${at} is ${brief(got[at])}, not ${brief(want[at])}`;
}

/** Each of DSH's requests reached the model exactly, and once. */
export function assertExact(backend, requests, views) {
  const left = [...views];
  for (const [number, request] of requests.entries()) {
    const at = left.findIndex((view) => !mismatch(backend, request, view));
    assert.ok(
      at >= 0,
      at >= 0 ||
        `request ${number} of ${requests.length}: ${left[0] ? mismatch(backend, request, left[0]) : "it never reached the model"}`,
    );
    left.splice(at, 1);
  }
  return left;
}

/** The view with a flag on each result that a driver has marked as failed in words. */
export function withFlags(view) {
  const FAILED = "[The tool call failed.]\n";
  const flagged = (item) =>
    item.text.startsWith(FAILED)
      ? { ...item, text: item.text.slice(FAILED.length), isError: true }
      : { ...item, isError: false };
  return { ...view, items: view.items.map((item) => (item.result ? flagged(item) : item)) };
}
