// The scripted model itself: each vendor's rule refuses what it should, and no more.
import assert from "node:assert/strict";
import { after, describe, it } from "node:test";
import { startModel } from "./support/model.mjs";
import { png } from "./support/png.mjs";

const ANSWER = [{ reasoning: "One." }, { name: "f" }, { reasoning: "Two." }, { name: "f" }];
const model = await startModel(() => ({ blocks: ANSWER }));
after(model.close);

const post = async (path, body) => {
  const response = await fetch(model.url + path, { method: "POST", body: JSON.stringify(body) });
  return { status: response.status, text: await response.text() };
};

/** Each case is `[what, the rule that refuses it or null, body]`. It follows a first request, which got ANSWER. */
function check(path, first, cases) {
  for (const [what, rule, body] of cases) {
    it(`${rule ? "refuses" : "takes"} ${what}`, async () => {
      model.reset();
      await post(path, first);
      const { status } = await post(path, { ...first, ...body });
      assert.equal(model.refusals[0]?.rule ?? null, rule);
      assert.equal(status, rule === "request-size" ? 413 : rule ? 400 : 200);
    });
  }
}

function checkAccounts(path, first, signed) {
  it("refuses an earlier account's signatures, in three wordings", async () => {
    const texts = new Set();
    for (const wording of ["usual", "other", "vague"]) {
      model.reset();
      await post(path, first);
      model.changeAccount(wording);
      texts.add((await post(path, { ...first, ...signed })).text);
      assert.equal(model.refusals[0].rule, "signature");
    }
    assert.equal(texts.size, 3);
  });
}

const object = (properties, more) => ({ type: "object", properties, ...more });
const user = (content) => ({ role: "user", content });
const assistant = (content) => ({ role: "assistant", content });
const HI = user("Hi.");

describe("The Anthropic Messages API", () => {
  const first = { model: "m", max_tokens: 2000, messages: [HI] };
  const says = (...messages) => ({ messages });
  const use = (id) => ({ type: "tool_use", id, name: "f", input: {} });
  const result = (id, more) => ({ type: "tool_result", tool_use_id: id, content: "ok", ...more });
  const round = (id, more) => [assistant([use(id)]), user([result(id, more)])];
  const text = (text) => ({ type: "text", text });
  const tool = (input_schema) => ({ tools: [{ name: "f", input_schema }] });
  const budget = (budget_tokens) => ({ thinking: { type: "enabled", budget_tokens } });
  const one = { type: "thinking", thinking: "One.", signature: "signed-1" };
  const two = { type: "thinking", thinking: "Two.", signature: "signed-1-1" };
  const replay = (...blocks) => says(HI, assistant(blocks), user([result("a"), result("b")]));
  /** Only the header says how wide it is. */
  function image(width, padding = 0) {
    const bytes = Buffer.concat([png(), Buffer.alloc(padding)]);
    bytes.writeUInt32BE(width, 16);
    return { type: "image", source: { type: "base64", data: bytes.toString("base64") } };
  }

  check("/v1/messages", first, [
    ["over 32 MB", "request-size", says(user("x".repeat(32_000_000)))],
    ["an image of over 5 MB", "image-bytes", says(user([image(8, 4_000_000)]))],
    ["an image of 8,001 px", "image-pixels", says(user([image(8001)]))],
    ["20 images of 8,000 px", null, says(user(Array(20).fill(image(8000))))],
    ["21 images of 2,001 px", "image-pixels", says(user(Array(21).fill(image(2001))))],
    ["an id that repeats", "call-id", says(HI, ...round("a"), ...round("a"))],
    ["an odd id", "call-id", says(HI, ...round("a:0"))],
    ["an empty id", "call-id", says(HI, ...round(""))],
    [
      "a result after text",
      "call-without-result",
      says(HI, assistant([use("a")]), user([text("x"), result("a")])),
    ],
    ["a result alone", "result-without-call", says(user([result("a")]))],
    ["blank text", "blank-text", says(user(" \n"))],
    ["empty text in a result", "blank-text", says(HI, ...round("a", { content: [text("")] }))],
    ["an empty result", null, says(HI, ...round("a", { content: [] }))],
    ["an empty error", "error-result", says(HI, ...round("a", { content: [], is_error: true }))],
    [
      "an image in an error",
      "error-result",
      says(HI, ...round("a", { content: [image(8)], is_error: true })),
    ],
    ["the assistant's message last", "last-message", says(HI, assistant("So"))],
    ["its own answer", null, replay(one, use("a"), two, use("b"))],
    ["its answer with no thinking", null, replay(use("a"), use("b"))],
    ["thinking that moved", "thinking-order", replay(one, two, use("a"), use("b"))],
    ["half of the thinking", "thinking-order", replay(one, use("a"), use("b"))],
    [
      "thinking that changed",
      "signature",
      replay({ ...one, thinking: "1." }, use("a"), two, use("b")),
    ],
    ["a budget of 1,023", "thinking-budget", budget(1023)],
    ["a budget of 1,024", null, budget(1024)],
    ["a budget of max_tokens", "thinking-budget", budget(2000)],
    ["a schema with no type", "schema-root", tool({})],
    ["anyOf at the root", "schema-root", tool(object({}, { anyOf: [{}] }))],
    ["an odd key", "schema-key", tool(object({ a: object({ "b[]": {} }) }))],
    ["a tuple of an older draft", "schema-draft", tool(object({ a: { items: [{}] } }))],
    ["anyOf below the root", null, tool(object({ a: { anyOf: [{ type: "array" }] } }))],
  ]);
  checkAccounts("/v1/messages", first, replay(one, use("a"), two, use("b")));
});

describe("The OpenAI Responses API", () => {
  const first = { model: "m", input: [HI] };
  const says = (...items) => ({ input: [HI, ...items] });
  const call = (call_id, id) => ({
    type: "function_call",
    id,
    call_id,
    name: "f",
    arguments: "{}",
  });
  const output = (call_id) => ({ type: "function_call_output", call_id, output: "ok" });
  const round = (callId, id) => [call(callId, id), output(callId)];
  const tool = (parameters) => ({ tools: [{ type: "function", name: "f", parameters }] });
  const thought = { type: "reasoning", id: "rs_1", summary: [], encrypted_content: "signed-1" };

  check("/v1/responses", first, [
    ["enum at the root", "schema-root", tool(object({}, { enum: [{}] }))],
    ["an array with no items", "schema-items", tool(object({ a: { type: ["array", "null"] } }))],
    ["a key named like a keyword", null, tool(object({ not: { type: "array", items: {} } }))],
    ["a call id of 64", null, says(...round(":".repeat(64)))],
    ["a call id of 65", "call-id", says(...round("x".repeat(65)))],
    ["an item id of 65", "item-id", says(...round("a", "fc_".padEnd(65, "x")))],
    ["an item id that repeats", "item-id", says(...round("a", "fc_1"), ...round("b", "fc_1"))],
    ["an item id of another kind", "item-id", says(...round("a", "msg_1"))],
    ["a call alone", "call-without-result", says(call("a"), HI)],
    ["an output alone", "result-without-call", says(output("a"))],
    ["its own reasoning", null, says(thought, ...round("a"))],
    ["reasoning alone", "lone-reasoning", says(thought, HI)],
    ["other reasoning", "signature", says({ ...thought, encrypted_content: "x" }, ...round("a"))],
  ]);
  checkAccounts("/v1/responses", first, says(thought, ...round("a")));
});

describe("Chat Completions", () => {
  const path = "/v1/chat/completions";
  const calls = (id, more) => ({
    role: "assistant",
    tool_calls: [{ id, function: { name: "f", arguments: "{}" } }],
    ...more,
  });
  const result = (id) => ({ role: "tool", tool_call_id: id, content: "ok" });
  const round = (model, id, more) => ({ model, messages: [HI, calls(id, more), result(id)] });

  check(path, { model: "gpt", messages: [HI] }, [
    ["a call id of 40 at OpenAI", null, round("gpt", "x".repeat(40))],
    ["a call id of 41 at OpenAI", "call-id", round("gpt", "x".repeat(41))],
    ["a call id of 41 at Kimi", null, round("kimi-k2", "x".repeat(41))],
    ["a call with no reasoning at DeepSeek", "reasoning-content", round("deepseek-v4", "a")],
    [
      "a call with empty reasoning at DeepSeek",
      null,
      round("deepseek-v4", "a", { reasoning_content: "" }),
    ],
    ["a call alone", "call-without-result", { messages: [HI, calls("a"), HI] }],
    ["a result alone", "result-without-call", { messages: [HI, result("a")] }],
  ]);

  it("names the tool in Kimi's call ids", async () => {
    const { text } = await post(path, round("kimi-k2", "functions.f:0"));
    assert.deepEqual(text.match(/functions\.f:\d/g), ["functions.f:1", "functions.f:2"]);
  });
});

describe("The Gemini API", () => {
  const path = "/v1beta/models/gemini:streamGenerateContent?alt=sse";
  const prompt = { role: "user", parts: [{ text: "Hi." }] };
  const first = { contents: [prompt] };
  const call = (thoughtSignature) => ({ functionCall: { name: "f", args: {} }, thoughtSignature });
  const result = { functionResponse: { name: "f", response: { output: "ok" } } };
  const round = (calls, results, ...later) => ({
    contents: [prompt, { role: "model", parts: calls }, { role: "user", parts: results }, ...later],
  });

  check(path, first, [
    [
      "a batch whose first call is signed",
      null,
      round([call("signed-1"), call()], [result, result]),
    ],
    ["an unsigned call in this turn", "unsigned-call", round([call()], [result])],
    ["an unsigned call in an earlier turn", null, round([call()], [result], prompt)],
    ["the stand-in signature", null, round([call("skip_thought_signature_validator")], [result])],
    ["another signature", "signature", round([call("x")], [result], prompt)],
    ["too few results", "call-without-result", round([call("signed-1"), call()], [result])],
    ["too many results", "result-without-call", round([call("signed-1")], [result, result])],
  ]);
  checkAccounts(path, first, round([call("signed-1")], [result]));
});
