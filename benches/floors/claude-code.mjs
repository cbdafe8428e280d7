// Bare Claude Code. With no hook and no check, a tool result goes straight into the next model request.
import { spawn } from "node:child_process";
import { createInterface } from "node:readline";
import { preset } from "../preset.mjs";

export async function start({ env, dir, model, system, tools }) {
  const recipe = preset("claude-code");
  const args = [...recipe.args, "--model", model];
  const child = spawn("claude", args, {
    env: { ...env, ...recipe.env },
    cwd: dir,
    stdio: ["pipe", "pipe", "inherit"],
  });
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
  const initializeResult = {
    protocolVersion: "2025-11-25",
    capabilities: { tools: {} },
    serverInfo: { name: "floor", version: "1" },
  };
  const listed = tools.map(({ name, description, parameters }) => ({
    name,
    description,
    inputSchema: parameters,
    annotations: { readOnlyHint: true },
  }));
  const sdkMcpServerManifests = { host: { initializeResult, toolsListResult: { tools: listed } } };
  const request = {
    subtype: "initialize",
    systemPrompt: [system],
    systemPromptSnapshot: false,
    sdkMcpServers: ["host"],
    sdkMcpServerManifests,
  };
  await until({ type: "control_request", request_id: "hello", request });

  return {
    say: (text, onDelta) =>
      until(
        {
          type: "user",
          message: { role: "user", content: [{ type: "text", text }] },
          parent_tool_use_id: null,
          client_composed: true,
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
