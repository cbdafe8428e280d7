// Loaded into DSH by dsh.mjs. Runs functions that the test sends, records DSH's requests, and offers the tool `probe`,
// which the test answers.
export const inject = ["agents", "sessions", "tools", "llm"];

export function apply(ctx) {
  const state = { agents: new Map(), requests: [] };
  const probes = new Map();

  ctx.on("llm/stream", async function* (options, next) {
    state.requests.push({ ...options, signal: undefined });
    for await (const chunk of next()) {
      yield chunk;
      if (chunk.type === "text-delta") process.send({ event: "delta" });
    }
  });
  ctx.on("llm/adapters-updated", () => void process.send({ event: "adapters-updated" }));
  ctx.on("subagent/end", () => void process.send({ event: "subagent-end" }));
  ctx.on("session/event", (_, { type, data }) => {
    if (type === "llm/retry") process.send({ event: "retry", delayMs: data.delayMs });
  });
  ctx.tools.register({
    name: "probe",
    description: "Asks the test.",
    parameters: { type: "object", properties: { ask: { type: "string" } } },
    output: { schema: { type: "string" }, render: (_, text) => [{ type: "text", text }] },
    isConcurrencySafe: () => true,
    execute: (args, { signal }) =>
      new Promise((resolve, reject) => {
        if (typeof args?.ask !== "string") throw new Error("invalid arguments");
        const probe = crypto.randomUUID();
        probes.set(probe, ({ text, error }) => (error ? reject(new Error(error)) : resolve(text)));
        signal.addEventListener("abort", () => reject(signal.reason));
        process.send({ probe, args });
      }),
  });

  process.on("message", async (message) => {
    if (message.probe) return probes.get(message.probe)(message);
    try {
      const { default: action } = await import(
        `data:text/javascript,export default ${encodeURIComponent(message.source)}`
      );
      process.send({ call: message.call, value: await action({ ctx, ...state }, ...message.args) });
    } catch (error) {
      process.send({ call: message.call, error: `${error.stack}` });
    }
  });
  ctx
    .get("loader")
    .await()
    .then(() => process.send({ event: "ready" }));
}
