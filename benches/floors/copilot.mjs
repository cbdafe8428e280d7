// The bare `copilot --headless`, driven from Node with the daemon's recipe.
import { EventEmitter, once } from "node:events";

export async function start({ recipe, dir }) {
  const child = recipe.start();
  const exited = once(child, "exit");
  const events = new EventEmitter();
  const sessionId = crypto.randomUUID();
  let requests = 0;

  function send(frame) {
    const json = JSON.stringify({ jsonrpc: "2.0", ...frame });
    child.stdin.write(`Content-Length: ${Buffer.byteLength(json)}\r\n\r\n${json}`);
  }
  function call(method, params) {
    const ofSession = method.startsWith("session.") ? { sessionId } : {};
    send({ id: ++requests, method, params: { ...params, ...ofSession } });
    return once(events, `reply ${requests}`);
  }
  function receive({ id, method, params, error }) {
    if (error) throw new Error(error.message);
    if (!method) events.emit(`reply ${id}`);
    else if (method === "session.event") events.emit(params.event.type, params.event.data);
    else if (params.hookType === "userPromptTransformed")
      send({ id, result: { output: { modifiedTransformedPrompt: params.input.prompt } } });
    else if (id !== undefined) send({ id, result: {} });
  }
  let unread = Buffer.alloc(0);
  child.stdout.on("data", (bytes) => {
    unread = Buffer.concat([unread, bytes]);
    for (
      let header;
      (header = unread.toString("latin1", 0, 40).match(/^Content-Length: (\d+)\r\n\r\n/));
    ) {
      const end = header[0].length + Number(header[1]);
      if (unread.length < end) return;
      receive(JSON.parse(unread.subarray(header[0].length, end)));
      unread = unread.subarray(end);
    }
  });

  const { params } = recipe.frames.find(({ method }) => method === "session.create");
  await call("connect");
  await call("session.create", { ...params, configDir: dir });

  let parked;
  async function step(method, params, onDelta) {
    const ended = Promise.withResolvers();
    events.on("assistant.message_delta", () => onDelta?.());
    events.on("external_tool.requested", ended.resolve).on("session.idle", ended.resolve);
    await call(method, params);
    parked = (await ended.promise).requestId;
    events.removeAllListeners();
  }
  return {
    say: (prompt, onDelta) => step("session.send", { prompt }, onDelta),
    result: (result, onDelta) =>
      step("session.tools.handlePendingToolCall", { requestId: parked, result }, onDelta),
    close: () => child.stdin.end() && exited,
  };
}
