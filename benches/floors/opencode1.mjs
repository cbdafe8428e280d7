// OpenCode 1 driven directly: one session, with tools described in the prompt and called by fence.
import { bareServer } from "./opencode-server.mjs";

const agent = "dsh-llmd";

export async function start({ recipe, model, system: hostSystem, tools }) {
  const server = await bareServer(recipe, "/global/event");
  const session = await server.call("POST", "/session", {
    title: agent,
    permission: [{ permission: "*", pattern: "*", action: "deny" }],
  });
  const [providerID, modelID] = model.split(/\/(.*)/);
  const system = [
    hostSystem,
    "Call tools with a JSON array in a dsh-tool fence.",
    ...tools.map((tool) => JSON.stringify(tool)),
  ].join("\n");
  let busy = false;

  async function say(text, onDelta) {
    if (busy) await server.until(({ payload }) => payload.type === "session.idle");
    busy = true;
    await server.call("POST", `/session/${session.id}/prompt_async`, {
      agent,
      model: { providerID, modelID },
      system,
      parts: [{ type: "text", text }],
    });
    await server.until(({ payload: { type, properties } }) => {
      if (type === "message.part.delta") onDelta?.();
      else if (type === "session.error") throw new Error(JSON.stringify(properties.error));
      return properties?.part?.type === "step-finish";
    });
  }
  return {
    say,
    result: (text, onDelta) =>
      say(`<dsh:tool_result status="ok">\n${text}\n</dsh:tool_result>`, onDelta),
    close: server.close,
  };
}
