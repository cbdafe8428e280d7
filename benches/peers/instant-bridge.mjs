// A model-provider/v1 bridge with no model behind it. It obeys `#calls=1` and `#deltas=N` at the end of what it is told.
import { createInterface } from "node:readline";

let calls = 0;
for await (const line of createInterface(process.stdin)) {
  const { protocol, requestId, type, task, content } = JSON.parse(line);
  if (type === "model.cancel") break;
  const frame = (type, fields) => `${JSON.stringify({ protocol, type, requestId, ...fields })}\n`;
  const orders = (task ?? content).slice(-100);
  const deltas = 1 + Number(orders.match(/#deltas=(\d+)/)?.[1] ?? 0);
  const end = orders.includes("#calls=1")
    ? frame("tool.call", { callId: `${requestId}-${++calls}`, name: "probe", arguments: {} })
    : frame("model.result", { result: { status: "completed", output: "" } });
  process.stdout.write(
    frame("model.event", { event: { type: "message.delta", message: " ok" } }).repeat(deltas) + end,
  );
}
