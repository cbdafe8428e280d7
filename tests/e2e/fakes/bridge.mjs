// A model-provider/v1 bridge with a small agent loop on the scripted model. Its config file is `{ "url": … }`.
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { request } from "node:http";
import { createInterface } from "node:readline";
import { json } from "node:stream/consumers";
import { serverEvents } from "./events.mjs";

const protocol = "agent-virtualization/model-provider/v1";
const { url } = JSON.parse(readFileSync(process.argv.at(-1), "utf8"));
const waiting = new Map();

function parsed(raw) {
  try {
    return JSON.parse(raw);
  } catch {
    return raw;
  }
}

/** One model response, as content blocks. */
async function respond(body, onDelta) {
  const [response] = await once(
    request(`${url}/v1/messages`, { method: "POST" }).end(JSON.stringify(body)),
    "response",
  );
  if (response.statusCode !== 200)
    throw new Error(`API error ${response.statusCode}: ${JSON.stringify(await json(response))}`);
  const blocks = [];
  for await (const { type, content_block, delta } of serverEvents(response)) {
    if (type === "message_stop")
      return blocks.map(({ raw, ...block }) =>
        block.type === "tool_use" ? { ...block, input: parsed(raw) } : block,
      );
    if (content_block) blocks.push({ ...content_block, raw: "" });
    if (delta?.partial_json) blocks.at(-1).raw += delta.partial_json;
    if (delta?.signature) blocks.at(-1).signature = delta.signature;
    for (const [field, event] of [
      ["text", "message.delta"],
      ["thinking", "reasoning.delta"],
    ]) {
      if (!delta?.[field]) continue;
      blocks.at(-1)[field] += delta[field];
      onDelta(event, delta[field]);
    }
  }
  throw new Error("The connection closed before the answer was complete");
}

async function run({ requestId, task, tools, metadata }) {
  const send = (type, fields) =>
    console.log(JSON.stringify({ protocol, type, requestId, ...fields }));
  const messages = [{ role: "user", content: task }];
  const body = {
    model: metadata.model,
    max_tokens: 32_000,
    messages,
    tools: tools.map(({ inputSchema, ...tool }) => ({ ...tool, input_schema: inputSchema })),
  };
  let output = "";
  const onDelta = (type, message) => {
    if (type === "message.delta") output += message;
    send("model.event", { event: { type, message } });
  };
  const call = async ({ id, name, input }) => {
    send("tool.call", { callId: id, name, arguments: input });
    const { success, content } = await new Promise((resolve) => waiting.set(id, resolve));
    return { type: "tool_result", tool_use_id: id, is_error: !success, content };
  };
  try {
    for (;;) {
      const content = (await respond(body, onDelta)).filter(({ text }) => text?.trim() !== "");
      const calls = content.filter(({ type }) => type === "tool_use");
      if (calls.length === 0)
        return send("model.result", { result: { status: "completed", output } });
      const results = await Promise.all(calls.map(call));
      // What the vendor is sent of an agent's own turns is that agent's business.
      for (const [at, result] of results.entries())
        result.tool_use_id = calls[at].id = `own_${messages.length}_${at}`;
      messages.push({ role: "assistant", content }, { role: "user", content: results });
    }
  } catch (error) {
    send("model.result", { result: { status: "failed", output, error: error.message } });
  }
}

for await (const line of createInterface({ input: process.stdin })) {
  const frame = JSON.parse(line);
  if (frame.type === "model.run") run(frame);
  else if (frame.type === "tool.result") waiting.get(frame.callId)(frame);
  else break;
}
process.exit();
