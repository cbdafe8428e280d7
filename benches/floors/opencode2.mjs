// OpenCode 2 driven directly: one imported session for each step, with the daemon's plugin.
import { bareServer } from "./opencode-server.mjs";

const agent = "dsh-llmd";
const rule = (action, effect, resource = "*") => ({ action, resource, effect });
const newId = (prefix) => prefix + crypto.randomUUID().replaceAll("-", "");

export async function start({ recipe, model: modelId, system, tools }) {
  const server = await bareServer(recipe, "/api/event");
  await server.call("GET", "/api/model");

  const [providerID, id] = modelId.split(/\/(.*)/);
  const model = { providerID, id };
  const location = { directory: recipe.cwd };
  const time = { created: 1, updated: 1, completed: 1 };
  const dsh = {
    system,
    tools: tools.map(({ name, description, parameters }) => ({
      name,
      description,
      input: parameters,
    })),
    failed: [],
    options: {},
  };
  const tokens = { input: 0, output: 0, reasoning: 0, cache: { read: 0, write: 0 } };
  const slots = Array.from({ length: Math.ceil(tools.length / 10) }, (_, tens) =>
    rule(`dsh_slot_${String(tens).padStart(2, "0")}*`, "allow"),
  );
  const permissions = [rule("*", "deny"), ...slots];
  const history = [];

  async function step(onDelta) {
    const session = newId("ses_");
    const info = {
      id: session,
      projectID: agent,
      title: agent,
      agent,
      model,
      permissions,
      location,
      time,
      cost: 0,
      tokens,
      metadata: { dsh },
    };
    const messages = history.map((message) => ({ ...message, id: newId("msg_dsh"), time }));
    await server.call("POST", "/api/experimental/session/import", { info, messages, location });
    await server.call("POST", `/api/session/${session}/prompt`, { text: "" });
    const content = [];
    await server.until(({ type, data }) => {
      if (data?.sessionID !== session) return false;
      if (type === "session.text.delta") onDelta?.();
      else if (type === "session.text.ended") content.push({ type: "text", text: data.text });
      else if (type === "session.tool.input.started")
        content.push({ type: "tool", id: data.id, name: data.name, time });
      else if (type === "session.tool.called")
        content.find(({ id }) => id === data.id).state = {
          status: "completed",
          input: { json: JSON.stringify(data.input) },
        };
      else if (type === "session.execution.failed") throw new Error(data.error.message);
      return type === "session.step.ended";
    });
    history.push({ type: "assistant", agent, model, content });
    server
      .call("POST", `/api/session/${session}/interrupt`, {})
      .then(() => server.call("DELETE", `/api/session/${session}`))
      .catch(() => {});
  }
  return {
    say(text, onDelta) {
      history.push({ type: "user", text });
      return step(onDelta);
    },
    result(text, onDelta) {
      history.at(-1).content.find(({ type }) => type === "tool").state.content = [
        { type: "text", text },
      ];
      return step(onDelta);
    },
    close: server.close,
  };
}
