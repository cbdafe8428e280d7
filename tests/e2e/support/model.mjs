// A scripted model on loopback. It speaks each vendor's API (see apis/), refuses what that vendor would (see rules/),
// and records every request as one vendor-neutral view, so that the same assertions serve every backend.
//
// View:  { api, model, effort, maxTokens, temperature, system, tools: [{ name, description, schema }], items,
//          body, raw (the body as text), headers, closed, answer (the blocks that it got, with their ids and signatures) }
// Item:  { role, text } | { role, image } | { role, reasoning, signature } | { role, call, name, args }
//        | { role, result, text, isError }         (`call` and `result` hold the call id)
// Block: { reasoning, redacted? } | { text (string or deltas) } | { name, args | raw, id? }
//        | { search: [{ url, title }] | an error code } (the vendor's hosted search; Anthropic and Responses only)
// Reply: { blocks, usage: { input, cached, output }, model (the one that it reports), headers,
//          pause (awaited after the first event), pace (awaited before each, which it is given),
//          end: 'max-tokens' | 'filter' | 'cut' | 'hang' | 'in-stream' }
//        | the same with { reasoning, text, calls } for blocks in that order
//        | { error: 'auth' | 'rate-limit' | 'quota' | 'no-credit' | 'overflow' | 'server' | 'overloaded' | 'no-model'
//                   | { status, headers, body } }
import { EventEmitter, once } from "node:events";
import { createServer } from "node:http";
import { text as readText } from "node:stream/consumers";
import * as anthropic from "./apis/anthropic.mjs";
import * as chatCompletions from "./apis/chat-completions.mjs";
import * as gemini from "./apis/gemini.mjs";
import * as responses from "./apis/responses.mjs";
import { parsed } from "./json.mjs";
import { Signer } from "./signer.mjs";

const APIS = [anthropic, chatCompletions, gemini, responses];

/** No vendor can verify another's signatures. */
const newSigners = () => new Map(APIS.map((api) => [api, new Signer()]));

export const USAGE = { input: 100, cached: 40, output: 20 };

/** A reply's blocks, whichever way it gives them. */
export function blocksOf({ blocks, reasoning, text = [], calls = [] }) {
  const thoughts = reasoning ? [{ reasoning }] : [];
  const texts = [text].flat().length > 0 ? [{ text }] : [];
  return blocks ?? [...thoughts, ...texts, ...calls];
}

/** The blocks as an API sends them: text has its deltas, a call its id and raw arguments, a thought its signature. */
function completed(reply, { api, view, serial, signer }) {
  let calls = 0;
  const blocks = blocksOf(reply).map(({ text, ...block }) => {
    if (text !== undefined) return { text: [text].flat().join(""), deltas: [text].flat() };
    if (block.name === undefined) return block;
    const at = calls++;
    const usual = `call_${serial}_${at}`;
    const own = api.callId ? api.callId({ usual, name: block.name, at, view }) : usual;
    return {
      name: block.name,
      id: block.id ?? own,
      raw: block.raw ?? JSON.stringify(block.args ?? {}),
    };
  });
  const signed = api.signed?.(blocks) ?? blocks.filter(({ reasoning }) => reasoning !== undefined);
  for (const block of signed) block.signature = signer.sign(serial, block.reasoning, blocks);
  return blocks;
}

function sendJson(response, { status, headers, body }) {
  response.writeHead(status, { "content-type": "application/json", ...headers });
  response.end(JSON.stringify(body));
}

/** `script(view)` gives the reply to each request that breaks no rule. */
export async function startModel(script) {
  const requests = [];
  const refusals = [];
  const events = new EventEmitter();
  const pages = {};
  let signers = newSigners();
  let answers = 0;

  async function answer(response, reply, request) {
    request.view.answer = completed(reply, request);
    const whole = {
      ...reply,
      id: ++answers,
      model: reply.model ?? request.view.model,
      blocks: request.view.answer,
      usage: reply.usage ?? USAGE,
      breaksOff: ["cut", "hang", "in-stream"].includes(reply.end),
    };
    response.writeHead(200, { "content-type": "text/event-stream", ...reply.headers });
    const [first, ...rest] = request.api.events(whole);
    if (reply.pause) {
      response.write(first);
      await reply.pause();
    }
    const left = reply.pause ? rest : [first, ...rest];
    for (const event of reply.pace ? left : [left.join("")]) {
      if (reply.pace) await reply.pace(event);
      response.write(event);
    }
    if (reply.end !== "hang") response.end();
  }

  const server = createServer(async (request, response) => {
    const { pathname } = new URL(request.url, "http://model");
    const api = APIS.find(({ path }) => path.test(pathname));
    const page = pages[pathname.split("/").at(-1)];
    if (page && request.method === "GET") return sendJson(response, { status: 200, body: page });
    if (!api || request.method !== "POST") return response.writeHead(404).end();
    const closed = once(response, "close");
    const raw = await readText(request).catch(() => "");
    const body = parsed(raw);
    if (!body) return response.destroy();
    const { headers } = request;
    const view = { api: api.name, ...api.view(body, pathname), body, raw, headers, closed };

    const signer = signers.get(api);
    const [violation] = api.rules.violations({ body, bytes: Buffer.byteLength(raw), signer });
    if (violation) {
      refusals.push({ rule: violation.rule, message: violation.message, view });
      sendJson(response, api.rules.refusal(violation));
      return events.emit("refused", refusals.at(-1));
    }

    const serial = requests.push(view);
    const reply = await script(view);
    if (reply.error) sendJson(response, api.errors[reply.error] ?? reply.error);
    else await answer(response, reply, { api, view, serial, signer });
    events.emit("answered", view);
  });
  server.keepAliveTimeout = 0;
  await once(server.listen(0, "127.0.0.1"), "listening");
  return {
    url: `http://127.0.0.1:${server.address().port}`,
    /** The views of the requests that broke no rule. */
    requests,
    /** `{ rule, message, view }` for each of the others. */
    refusals,
    events,
    /** The JSON for a GET, by the last part of its path. */
    pages,
    /** From now on, all that it has signed so far is refused, in the "usual", "other" or "vague" wording. */
    changeAccount: (wording = "usual") =>
      signers.forEach((signer) => signer.changeAccount(wording)),
    /** Forgets all requests and signatures. */
    reset() {
      requests.length = 0;
      refusals.length = 0;
      signers = newSigners();
    },
    close: () => server.close().closeAllConnections(),
  };
}
