// Anthropic's Agent SDK, resuming its session for each turn, on the same Claude Code and the same switches.
import { createRequire } from "node:module";
import { join } from "node:path";
import { root, toolBin } from "../../tests/e2e/support/home.mjs";
import { preset } from "../preset.mjs";

export async function start({ env, dir, model, system }) {
  const { query } = await import(
    createRequire(join(root, ".tools/claude-sdk/")).resolve("@anthropic-ai/claude-agent-sdk")
  );
  const options = {
    pathToClaudeCodeExecutable: join(toolBin("claude"), "claude"),
    env: { ...env, ...preset("claude-code").env },
    cwd: dir,
    model,
    systemPrompt: system,
    tools: [],
    settingSources: [],
    includePartialMessages: true,
  };
  return {
    async say(prompt, onDelta) {
      for await (const message of query({ prompt, options })) {
        if (message.event?.delta?.type === "text_delta") onDelta?.();
        if (message.type === "result") options.resume = message.session_id;
      }
    },
    close() {},
  };
}
