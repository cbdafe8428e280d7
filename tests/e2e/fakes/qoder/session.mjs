// One session of the fake: the CLI's own agent loop, with all that it does unasked.
import { randomUUID } from "node:crypto";
import { existsSync, readFileSync } from "node:fs";
import { infer } from "./inference.mjs";
import { MODELS, state } from "./state.mjs";

const text = (text) => ({ type: "text", text });
const limit = (name, usual) => Number(process.env[name] ?? usual);
const preview = (content) => [text(`${content[0].text.slice(0, 2000)}\n[Output saved to a file]`)];
const size = (content) => content.reduce((sum, block) => sum + (block.text?.length ?? 0), 0);
const CAPABILITIES = ["interrupt_cancel_queued_v1", "plan_mode_v1"];
const INVISIBLE = /[\u200b-\u200f\ufeff]|(?![\t\n\r])\p{Cc}/gu;

function parsed(json) {
  try {
    return JSON.parse(json || "{}");
  } catch {
    return undefined;
  }
}

export class Session {
  #messages = [];
  #tools = [];
  #asked = new Map();
  #repeats = new Map();
  #turns = Promise.resolve();
  #abort = new AbortController();
  #rpc = 0;

  constructor(id, flags, send) {
    this.id = id;
    this.flags = flags;
    this.send = (frame) => send({ session_id: id, ...frame });
  }

  #emit = (frame) => this.send({ parent_tool_use_id: null, uuid: randomUUID(), ...frame });

  #ask(request) {
    const request_id = randomUUID();
    const { signal } = this.#abort;
    signal.throwIfAborted();
    this.send({ type: "control_request", request_id, request });
    return new Promise((resolve, reject) => this.#asked.set(request_id, { resolve, reject }));
  }

  answered({ request_id, subtype, response, error }) {
    const { resolve, reject } = this.#asked.get(request_id) ?? {};
    this.#asked.delete(request_id);
    if (subtype === "success") resolve?.(response);
    else reject?.(new Error(error));
  }

  async #mcp(server_name, method, params) {
    const id = method.startsWith("notifications/") ? undefined : this.#rpc++;
    return (
      await this.#ask({
        subtype: "mcp_message",
        server_name,
        message: { jsonrpc: "2.0", id, method, params },
      })
    ).mcp_response.result;
  }

  interrupt() {
    this.#abort.abort();
    for (const { reject } of this.#asked.values()) reject(this.#abort.signal.reason);
    this.#asked.clear();
    this.#abort = new AbortController();
    return { still_queued: [] };
  }

  async control(name, request) {
    if (name === "interrupt") return this.interrupt();
    if (name === "set_plan_mode") return {};
    if (name !== "initialize") throw new Error(`Unsupported control request type: "${name}"`);
    this.settings = request;
    for (const server of request.sdkMcpServers ?? []) {
      await this.#mcp(server, "initialize", {
        protocolVersion: "2025-11-25",
        capabilities: {},
        clientInfo: { name: "qodercli", version: "1.1.112" },
      });
      await this.#mcp(server, "notifications/initialized");
      for (const tool of (await this.#mcp(server, "tools/list", {})).tools) {
        const fullName = `mcp__${server}__${tool.name}`;
        const { exposedName, alwaysLoad } =
          request.sdkMcpToolOverrides?.[server]?.[tool.name] ?? {};
        const offered = alwaysLoad && exposedName ? exposedName : fullName;
        if (offered !== this.flags["disallowed-tools"])
          this.#tools.push({ ...tool, server, fullName, offered });
      }
    }
    return { models: MODELS, commands: [], agents: [], account: {}, capabilities: CAPABILITIES };
  }

  submit(frame) {
    const { signal } = this.#abort;
    this.#turns = this.#turns.then(async () => {
      const result = await this.#turn(frame, signal).catch((error) => {
        if (!signal.aborted) this.#notice(error);
        return {
          subtype: "error_during_execution",
          is_error: true,
          errors: [error.message],
          error_code: signal.aborted ? undefined : (error.code ?? 500),
        };
      });
      const totals = {
        duration_ms: 0,
        duration_api_ms: 0,
        num_turns: 1,
        total_cost_usd: 0,
        usage: {},
        modelUsage: {},
        permission_denials: [],
      };
      this.#emit({
        type: "result",
        subtype: "success",
        is_error: false,
        result: "",
        stop_reason: null,
        ...totals,
        ...result,
      });
    });
  }

  #notice({ message, kind = "unknown" }) {
    this.#emit({
      type: "assistant",
      isApiErrorMessage: true,
      error: kind,
      message: { role: "assistant", model: "<synthetic>", content: [text(message)] },
    });
  }

  async #turn({ message: { content }, client_composed, shouldQuery }, signal) {
    const last = content.at(-1).text ?? "";
    if (last.startsWith("/") && !client_composed) return { result: "Ran a command." };
    // The real CLI would be stopped by the rule against `Read` too. This leaves the other defence to be tested alone.
    const files = [...last.matchAll(/@(\S+)/g)].map(([, path]) => path).filter(existsSync);
    this.#messages.push({
      role: "user",
      content: [...content, ...files.map((path) => text(readFileSync(path, "utf8")))],
    });
    if (shouldQuery === false) return {};
    this.#emit({
      type: "system",
      subtype: "init",
      protocol_version: "1.5.0",
      capabilities: CAPABILITIES,
      tools: this.#tools.map(({ fullName }) => fullName),
      ...state().init,
    });
    if (state().retry) this.#emit({ type: "system", subtype: "api_retry", ...state().retry });
    if (state().fails) return state().fails;
    const policy = await this.#policy("main");
    for (;;) {
      if (state().dies) return this.#die();
      await this.#compact();
      const { blocks, stop } = await this.#respond(policy, signal);
      const calls = blocks.filter(({ type }) => type === "tool_use");
      if (["end_turn", "refusal"].includes(stop) && blocks.length)
        return { result: blocks.at(-1).text, stop_reason: stop };
      if (!stop) this.#notice({ message: "The response was interrupted." });
      this.#messages.push({
        role: "user",
        content: stop === "tool_use" ? await this.#run(calls) : [text("Go on.")],
      });
    }
  }

  #die() {
    this.send({
      type: "status_event",
      session_id: undefined,
      status: "daemon.session_updated",
      data: { local_session_id: this.id, state: "failed", error: {} },
    });
    return new Promise(() => {});
  }

  #policy = async (purpose) =>
    this.settings.modelPolicyProvider
      ? this.#ask({ subtype: "get_model_policy", purpose, sessionId: this.id, turnIndex: 0 })
      : {};

  async #compact() {
    const { compacts } = state();
    if (!compacts || this.#messages.length < 2) return;
    if (compacts === "asks" && !(await this.#policy("compact").catch(() => {}))) return;
    this.#messages = [{ role: "user", content: [text("The CLI's own summary.")] }];
    this.#emit({
      type: "system",
      subtype: "compact_boundary",
      compact_metadata: { trigger: "auto", pre_tokens: 0 },
    });
  }

  async #respond(policy, signal) {
    const { model, parameters = {} } = policy;
    const description = (tool) =>
      tool.description.slice(0, limit("QODER_MAX_MCP_DESCRIPTION_LENGTH", 4096));
    const body = {
      model: MODELS.some(({ value }) => value === model) ? model : "auto",
      output_config: { effort: parameters.reasoningEffort },
      max_tokens: Number(this.flags["max-output-tokens"] ?? 32_000),
      metadata: parameters,
      system: this.settings.systemPrompt || "You are Qoder.",
      tools: this.#tools.map((tool) => ({
        name: tool.offered,
        description: description(tool),
        input_schema: tool.inputSchema,
      })),
      messages: this.#messages,
    };
    const blocks = [];
    let stop;
    try {
      for await (const event of infer(body, parameters.contextWindow ?? 200_000, signal)) {
        if (this.flags["include-partial-messages"]) this.#emit({ type: "stream_event", event });
        if (event.content_block) blocks[event.index] = { ...event.content_block, json: "" };
        const block = blocks[event.index];
        const { delta = {} } = event;
        for (const key of ["text", "thinking", "signature"])
          if (delta[key]) block[key] += delta[key];
        if (delta.partial_json) block.json += delta.partial_json;
        if (event.type === "content_block_stop") {
          blocks[event.index] = {
            ...block,
            json: undefined,
            input: block.input && parsed(block.json),
          };
          this.#emit({
            type: "assistant",
            message: { role: "assistant", model: body.model, content: [blocks[event.index]] },
          });
        }
        stop ??= delta.stop_reason;
      }
    } catch (error) {
      if (error.code !== 80411 || !state().dropsOldest || this.#messages.length < 2) throw error;
      this.#messages.shift();
      return this.#respond(policy, signal);
    }
    signal.throwIfAborted();
    const content = blocks.filter(({ text }) => text?.trim() !== "");
    if (content.length > 0) this.#messages.push({ role: "assistant", content });
    return { blocks, stop };
  }

  /** Runs a batch, and returns its `tool_result` blocks. */
  async #run(calls) {
    const { calls: order } = state();
    const contents = new Map();
    const toolOf = (call) => this.#tools.find(({ offered }) => offered === call.name);
    const isSerial =
      order === "serial" || !calls.every((call) => toolOf(call)?.annotations?.readOnlyHint);
    for (const group of isSerial
      ? calls.map((call) => [call])
      : [order === "reversed" ? calls.toReversed() : calls]) {
      // No call of a group starts before all have their permission.
      const allowed = await Promise.all(group.map((call) => this.#permit(call, toolOf(call))));
      const started = group.filter((_, at) => allowed[at]);
      if (order === "crossed") started.reverse();
      await Promise.all(
        started.map(async (call) => contents.set(call, await this.#call(call, toolOf(call)))),
      );
    }
    let room = 200_000;
    return calls.map((call) => {
      const { content, isError } = contents.get(call) ?? {
        content: [text("The CLI did not run this call.")],
        isError: true,
      };
      const block = { type: "tool_result", tool_use_id: call.id, content, is_error: isError };
      this.#emit({ type: "user", message: { role: "user", content: [block] } });
      // The budget of a batch applies after the echo.
      return (room -= size(content)) < 0 ? { ...block, content: preview(content) } : block;
    });
  }

  async #permit({ id, name, input }, tool) {
    if (!tool || !input || tool.inputSchema.required?.some((key) => !(key in input))) return false;
    const request = { subtype: "can_use_tool", tool_name: tool.fullName, input, tool_use_id: id };
    const key = JSON.stringify([name, input]);
    this.#repeats.set(key, (this.#repeats.get(key) ?? 0) + 1);
    if (this.#repeats.get(key) > 1)
      await this.#ask({ ...request, permission_kind: "repeated_tool_call" });
    return (await this.#ask(request)).behavior === "allow";
  }

  async #call({ input }, tool) {
    const coerced = Object.entries(input).map(([key, value]) => [
      key,
      tool.inputSchema.properties?.[key]?.type === "string" ? `${value}` : value,
    ]);
    const result = await this.#mcp(tool.server, "tools/call", {
      name: tool.name,
      arguments: Object.fromEntries(coerced),
      _meta: { progressToken: this.#rpc },
    });
    let content = result.content.map((block) =>
      block.type === "image"
        ? {
            type: "image",
            source: { type: "base64", media_type: block.mimeType, data: block.data },
          }
        : text(block.text.replace(INVISIBLE, "")),
    );
    if (content.every((block) => block.text?.trim() === ""))
      content = [text(`(${tool.offered} completed with no output)`)];
    if (size(content) > Math.min(50_000, 3 * limit("QODER_CLI_MAX_MCP_OUTPUT_TOKENS", 25_000)))
      content = preview(content);
    return { content, isError: result.isError };
  }
}
