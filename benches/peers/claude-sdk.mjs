// Anthropic's Agent SDK at its best: with streaming input it keeps one process, here with the daemon's variables.
import { createRequire } from "node:module";
import { join } from "node:path";
import { PassThrough } from "node:stream";
import { root, toolBin } from "../../tests/e2e/support/home.mjs";

export async function start({ recipe, dir, model, system }) {
  const { query } = await import(
    createRequire(join(root, ".tools/claude-sdk/")).resolve("@anthropic-ai/claude-agent-sdk")
  );
  const options = {
    pathToClaudeCodeExecutable: join(toolBin("claude"), "claude"),
    env: recipe.env,
    cwd: dir,
    model,
    systemPrompt: system,
    tools: [],
    settingSources: [],
    persistSession: false,
    includePartialMessages: true,
  };
  const prompt = new PassThrough({ objectMode: true });
  const messages = query({ prompt, options });
  return {
    async say(content, onDelta) {
      prompt.write({ type: "user", message: { role: "user", content }, parent_tool_use_id: null });
      for (;;) {
        const { value } = await messages.next();
        if (value.event?.delta?.type === "text_delta") onDelta?.();
        if (value.type === "result") return;
      }
    },
    close: () => messages.close(),
  };
}
