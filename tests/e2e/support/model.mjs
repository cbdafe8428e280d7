// A scripted model on loopback. It speaks each vendor's API (see apis/) and records every request as one
// vendor-neutral view, so that the same assertions serve every backend.
//
// View:  { model, effort, maxTokens, system, tools: [{ name, description, schema }], items, body, headers, closed }
// Item:  { role, text } | { role, image } | { role, reasoning, signature } | { role, call, name, args }
//        | { role, result, text, isError }         (`call` and `result` hold the call id)
// Reply: { reasoning, text (string or deltas), calls: [{ name, args | raw, id? }], usage: { input, cached, output },
//          end: 'max-tokens' | 'cut' | 'hang' | 'in-stream' }
//        | { error: 'auth' | 'rate-limit' | 'quota' | 'no-credit' | 'overflow' | 'server' | 'overloaded' | 'no-model' | { status, body } }
import { EventEmitter, once } from "node:events";
import { readdirSync } from "node:fs";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

const folder = new URL("apis/", import.meta.url);
const apis = await Promise.all(readdirSync(folder).map((file) => import(new URL(file, folder))));

export const USAGE = { input: 100, cached: 40, output: 20 };

/** `script(view)` gives the reply to each request. */
export async function startModel(script) {
  const requests = [];
  const events = new EventEmitter();
  const server = createServer(async (request, response) => {
    const api = apis.find(({ path }) => new URL(request.url, "http://model").pathname === path);
    if (!api || request.method !== "POST") return response.writeHead(404).end();
    const closed = once(response, "close");
    const body = await json(request).catch(() => null);
    if (!body) return response.destroy();
    const view = { ...api.view(body), body, headers: request.headers, closed };
    const serial = requests.push(view);
    const reply = await script(view);
    const calls = (reply.calls ?? []).map(({ id, name, args, raw }, at) => ({
      id: id ?? `call_${serial}_${at}`,
      name,
      raw: raw ?? JSON.stringify(args ?? {}),
    }));
    if (reply.error) {
      const { status, headers, body: error } = api.errors[reply.error] ?? reply.error;
      response
        .writeHead(status, { "content-type": "application/json", ...headers })
        .end(JSON.stringify(error));
    } else {
      response.writeHead(200, { "content-type": "text/event-stream" });
      const whole = {
        ...reply,
        serial,
        calls,
        deltas: [reply.text ?? []].flat(),
        usage: reply.usage ?? USAGE,
      };
      response.write([...api.events(whole, view)].join(""));
      if (reply.end !== "hang") response.end();
    }
    events.emit("answered", view);
  });
  server.keepAliveTimeout = 0;
  await once(server.listen(0, "127.0.0.1"), "listening");
  return {
    url: `http://127.0.0.1:${server.address().port}`,
    requests,
    events,
    close: () => server.close().closeAllConnections(),
  };
}
