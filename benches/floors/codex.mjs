// The bare `codex app-server`, driven from Node with the daemon's recipe.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { preset } from "../preset.mjs";

const NO_LIMIT = 1e9;
/** As in src/backends/codex/catalog.rs. */
const PATCH = {
  tool_mode: "direct",
  apply_patch_tool_type: null,
  multi_agent_version: null,
  experimental_supported_tools: [],
  supports_search_tool: false,
  truncation_policy: { mode: "bytes", limit: NO_LIMIT },
  context_window: NO_LIMIT,
  max_context_window: NO_LIMIT,
  auto_compact_token_limit: null,
  comp_hash: null,
  base_instructions: "",
  model_messages: null,
};
const UNWANTED = [
  "item/started",
  "item/completed",
  "rawResponseItem/completed",
  "thread/started",
  "thread/status/changed",
  "thread/settings/updated",
  "thread/tokenUsage/updated",
  "account/rateLimits/updated",
  "serverRequest/resolved",
];

/** Read once, as the daemon caches it too. */
let entries;

export async function start({ env, dir, model, system, tools }) {
  entries ??= JSON.parse(
    execFileSync("codex", ["debug", "models", "--bundled"], {
      stdio: "pipe",
      env,
      maxBuffer: 1 << 26,
    }),
  ).models;
  const entry = entries.find(({ slug }) => slug === model);
  const catalog = join(dir, "catalog.json");
  writeFileSync(catalog, JSON.stringify({ models: [{ ...entry, ...PATCH }] }));

  const child = spawn("codex", preset("codex").args, {
    env,
    cwd: dir,
    stdio: ["pipe", "pipe", "ignore"],
  });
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

  await call("initialize", {
    clientInfo: { name: "dsh-llmd", version: "floor" },
    capabilities: { experimentalApi: true, optOutNotificationMethods: UNWANTED },
  });
  send({ method: "initialized" });
  const { thread } = await call("thread/start", {
    model,
    cwd: dir,
    baseInstructions: system,
    config: { model_catalog_json: catalog },
    ephemeral: true,
    environments: [],
    approvalPolicy: "never",
    sandbox: "read-only",
    experimentalRawEvents: true,
    dynamicTools: (tools ?? []).map(({ name, description, parameters }) => ({
      type: "function",
      name,
      description,
      inputSchema: parameters,
    })),
  });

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
      const turn = {
        threadId: thread.id,
        input: [],
        effort: entry.default_reasoning_level,
        summary: "auto",
      };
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
