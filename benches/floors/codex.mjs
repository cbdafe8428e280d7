// The bare `codex app-server`, driven from Node with the daemon's recipe.
import { once } from "node:events";
import { createInterface } from "node:readline";

export async function start({ recipe }) {
  const recorded = (method) => recipe.frames.find((frame) => frame.method === method).params;
  const child = recipe.start();
  const exited = once(child, "exit");
  const frames = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
  const send = (...all) =>
    child.stdin.write(all.map((frame) => `${JSON.stringify(frame)}\n`).join(""));
  let requests = 0;
  const request = (method, params) => ({ id: ++requests, method, params });
  async function next() {
    const { value, done } = await frames.next();
    if (done) throw new Error("Codex exited");
    const frame = JSON.parse(value);
    const error = frame.error ?? frame.params?.error;
    if (error) throw new Error(error.message);
    return frame;
  }
  async function call(method, params) {
    send(request(method, params));
    for (;;) {
      const { result } = await next();
      if (result) return result;
    }
  }

  await call("initialize", recorded("initialize"));
  send({ method: "initialized" });
  const { thread } = await call("thread/start", recorded("thread/start"));

  let parked;
  /** A call can arrive on either side of its response's end. */
  async function answer(onDelta) {
    parked = undefined;
    for (let complete = false; !complete || parked === undefined;) {
      const { id, method } = await next();
      if (method === "turn/completed") return;
      if (method === "item/agentMessage/delta") onDelta?.();
      if (method === "item/tool/call") parked = id;
      complete ||= method === "rawResponse/completed";
    }
  }
  return {
    say(text, onDelta) {
      const items = [{ type: "message", role: "user", content: [{ type: "input_text", text }] }];
      const turn = { ...recorded("turn/start"), threadId: thread.id };
      send(
        request("thread/inject_items", { threadId: thread.id, items }),
        request("turn/start", turn),
      );
      return answer(onDelta);
    },
    result(text, onDelta) {
      send({ id: parked, result: { contentItems: [{ type: "inputText", text }], success: true } });
      return answer(onDelta);
    },
    async close() {
      child.stdin.end();
      await exited;
    },
  };
}
