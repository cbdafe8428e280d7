// OpenCode 1 driven directly: one session, with tools described in the prompt and called by fence.
import { LOCKDOWN, bareServer } from "./opencode-server.mjs";

const agent = "dsh-llmd";

export async function start({ env, dir, model, system: hostSystem, tools }) {
  const config = {
    agent: {
      [agent]: {
        mode: "primary",
        prompt: "You are a helpful assistant.",
        permission: { "*": "deny" },
      },
    },
    compaction: { auto: false, prune: false },
    share: "disabled",
    snapshot: false,
    lsp: false,
    formatter: false,
  };
  const recipe = {
    ...LOCKDOWN,
    OPENCODE_PURE: "1",
    OPENCODE_DB: ":memory:",
    OPENCODE_CONFIG_DIR: dir,
    OPENCODE_CONFIG_CONTENT: JSON.stringify(config),
  };
  const server = await bareServer({ env: { ...env, ...recipe }, dir, events: "/global/event" });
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
      else if (type === "session.error") throw new Error(properties.error.name);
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
