// Bare Claude Code. With no hook and no check, a tool result goes straight into the next model request.
import { createInterface } from "node:readline";

export async function start({ recipe }) {
  const child = recipe.start();
  const send = (frame) => child.stdin.write(`${JSON.stringify(frame)}\n`);
  let current = {};
  let call;
  const until = (frame, onDelta) =>
    new Promise((done) => ((current = { onDelta, done }), send(frame)));

  createInterface(child.stdout).on("line", (line) => {
    const frame = JSON.parse(line);
    if (frame.event?.delta?.type === "text_delta") current.onDelta?.();
    if (frame.event?.type === "message_stop") current.stopped = true;
    if (frame.request?.message?.method === "tools/call") call = frame;
    if (frame.type === "control_response" || frame.type === "result" || (current.stopped && call))
      current.done();
  });
  for (const frame of recipe.frames.filter(({ type }) => type === "control_request"))
    await until({ ...frame, request: { ...frame.request, hooks: undefined } });
  const prompt = recipe.frames.find(({ type }) => type === "user");

  return {
    say: (text, onDelta) =>
      until(
        {
          ...prompt,
          uuid: undefined,
          message: { role: "user", content: [{ type: "text", text }] },
        },
        onDelta,
      ),
    result(text, onDelta) {
      const mcp_response = {
        jsonrpc: "2.0",
        id: call.request.message.id,
        result: { content: [{ type: "text", text }] },
      };
      const response = {
        subtype: "success",
        request_id: call.request_id,
        response: { mcp_response },
      };
      call = undefined;
      return until({ type: "control_response", response }, onDelta);
    },
    close: () => child.kill(),
  };
}
