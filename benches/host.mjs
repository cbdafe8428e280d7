// DSH's LLM service in this process with one plugin loaded, and conversations through `ctx.llm.stream`.
import { mkdirSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { result, user } from "../tests/e2e/support/dsh.mjs";
import { binary, createHome } from "../tests/e2e/support/home.mjs";
import { startModel } from "../tests/e2e/support/model.mjs";
import { PROBE, probe } from "../tests/e2e/support/stage.mjs";

/** Set by main.mjs, as only a file in a profile can import DSH's packages. */
export const { load: loadDsh, shim: SHIM } = globalThis.insideDsh;
const { Context } = await loadDsh("cordis");
const { default: LlmService } = await loadDsh("dsh-llm");

function deepFreeze(value) {
  if (typeof value === "object" && value) Object.values(Object.freeze(value)).forEach(deepFreeze);
  return value;
}

export const filler = (bytes) =>
  "The quick brown fox jumps over the lazy dog. ".repeat(Math.ceil(bytes / 45)).slice(0, bytes);
/** The sizes of headless DSH: a prompt of 4 KB, and 25 tools of 26 KB. */
export const SYSTEM = filler(4100);
export const TOOLS = [
  PROBE,
  ...Array.from({ length: 24 }, (_, at) => ({
    ...PROBE,
    name: `tool_${at}`,
    description: filler(950),
  })),
];

const TOOL_COPIES = [0, 1, 2].map(() => deepFreeze(structuredClone(TOOLS)));

/** Makes either kind of model, the scripted one or the fake CLI's, call one tool. */
export const CALL = "#calls=1 ";

/** The Rust fake in Claude Code's place: a CLI that takes next to no time. */
export const fakeCli = {
  route: "claude-code",
  model: "default",
  setUp({ dir }) {
    mkdirSync(join(dir, "bin"));
    symlinkSync(join(dirname(binary), "examples/fake-cli"), join(dir, "bin/claude"));
    return { path: [join(dir, "bin")] };
  },
};

/** A HOME for `backend`, with a scripted model that answers at once. It obeys `#calls=1` and `#hang` at the very end. */
export async function setUp(backend, options) {
  const model = await startModel((view) => {
    const last =
      view.items.findLast(({ role, text }) => role !== "system" && text)?.text.slice(-200) ?? "";
    const reply =
      last.includes(CALL) && !last.includes("tool output")
        ? { text: "Calling.", calls: [probe("x")] }
        : { text: "An answer." };
    if (last.includes("#hang") && !last.includes("go on")) reply.end = "hang";
    if (!model.keepsRequests) model.requests.fill(undefined);
    return backend.adaptReply?.(reply, view) ?? reply;
  });
  return { backend, model, ...(await createHome(backend, model, options)) };
}

/** `plugin` is a module's path, or the plugin itself. `services` and the plugins `before` are added to the context. */
export async function startHost(
  home,
  { plugin = SHIM, config = home.config, services = {}, before = [] } = {},
) {
  // The shim passes this process's environment on.
  for (const name of Object.keys(process.env)) delete process.env[name];
  Object.assign(process.env, home.env, { DSH_LLMD_BIN: binary });
  const ctx = new Context();
  const sessions = { get: (id) => ({ id, header: { cwd: home.project } }) };
  for (const [name, service] of Object.entries({
    sessions,
    agents: { currentInitiator() {} },
    ...services,
  }))
    ctx.provide(name, service);
  for (const service of [LlmService, ...before]) await ctx.plugin(service);
  const fiber = await ctx.plugin(
    typeof plugin === "string" ? await import(plugin) : plugin,
    config,
  );
  const selection = { provider: home.backend.route, model: home.backend.model };
  return {
    ctx,
    chat: (options) => chat(ctx, { ...selection, ...options }),
    close: () => fiber.dispose(),
  };
}

/** A history of `count` messages that ends in an answer. */
export function history(count, { route, model }, bytes = 2000) {
  const answer = (at) => ({
    role: "assistant",
    source: { kind: "model", provider: route, model },
    content: [{ type: "text", text: `${at} ${filler(bytes)}` }],
  });
  return Array.from({ length: count }, (_, at) =>
    at % 2 ? answer(at) : user(`${at} ${filler(bytes)}`),
  );
}

/** A history of `count` tool rounds of 1 KB, and then an answer. */
export function toolRounds(count, backend) {
  const [prompt, answer] = history(2, backend);
  const round = (_, at) => {
    const call = {
      type: "tool-call",
      id: `call_${at}`,
      name: "probe",
      arguments: `{"ask":"${at}"}`,
    };
    return [{ ...answer, content: [call] }, toolResult(call, `${at} ${filler(1000)}`)];
  };
  return [prompt, ...Array.from({ length: count }, round).flat(), answer];
}

/** DSH 0.1.0 has a result as a block in a user message. */
function toolResult(call, text) {
  const { role, source, ...fields } = result(call, text);
  if (!globalThis.insideDsh.isOld) return { role, source, ...fields };
  return { role: "user", source, content: [{ type: "tool-result", ...fields }] };
}

/** A conversation as DSH's loop holds it, with the interface of a floor. Messages are frozen, and each step gets new arrays. */
function chat(ctx, { messages: earlier = [], ...options }) {
  const keep = (message) => deepFreeze({ id: crypto.randomUUID(), ...message });
  const messages = earlier.map(keep);
  const sessionId = crypto.randomUUID();
  const step = async (message, onDelta, signal) => {
    messages.push(keep(message));
    const content = [];
    const request = {
      sessionId,
      system: SYSTEM,
      tools: TOOL_COPIES[messages.length % 3],
      ...options,
      messages: messages.slice(),
      signal,
    };
    for await (const chunk of ctx.llm.stream(request)) {
      if (chunk.type === "text-delta") onDelta?.(chunk.text);
      if (chunk.type === "block-end") content.push(chunk.block);
      if (chunk.type !== "finish") continue;
      if (chunk.reason.kind === "error")
        throw new Error(`${options.provider}: ${chunk.reason.failure.message}`);
      const source = {
        kind: "model",
        provider: options.provider,
        model: options.model,
        replayState: chunk.replayState,
      };
      messages.push(
        keep({
          role: "assistant",
          source,
          content: content.length ? content : [{ type: "text", text: "An" }],
        }),
      );
    }
  };
  return {
    messages,
    say: (content, onDelta, signal) => step(user(content), onDelta, signal),
    result: (text, onDelta) =>
      step(
        toolResult(
          messages.at(-1).content.find(({ type }) => type === "tool-call"),
          text,
        ),
        onDelta,
      ),
    close: () => ctx.emit("session/disposed", { id: sessionId }),
  };
}
