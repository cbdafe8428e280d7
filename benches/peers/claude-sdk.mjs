// Anthropic's Agent SDK, with the daemon's variables.
import { createRequire } from "node:module";
import { join } from "node:path";
import { PassThrough } from "node:stream";
import { root, toolBin } from "../../tests/e2e/support/home.mjs";

async function setUp({ recipe, dir, model, system }) {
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
  return { query, options };
}

async function readTurn(messages, onDelta) {
  for (;;) {
    const { value } = await messages.next();
    if (value.event?.delta?.type === "text_delta") onDelta?.();
    if (value.type === "result") return value;
  }
}

/** With a string as its prompt, it starts a process that resumes the stored session. */
export async function startEachTurn(given) {
  const { query, options } = await setUp(given);
  let resume;
  return {
    async say(prompt, onDelta) {
      const messages = query({ prompt, options: { ...options, persistSession: true, resume } });
      resume = (await readTurn(messages, onDelta)).session_id;
      await Array.fromAsync(messages);
    },
    close() {},
  };
}

/** At its best: with streaming input it keeps one process. */
export async function start(given) {
  const { query, options } = await setUp(given);
  const prompt = new PassThrough({ objectMode: true });
  const messages = query({ prompt, options });
  return {
    async say(content, onDelta) {
      prompt.write({ type: "user", message: { role: "user", content }, parent_tool_use_id: null });
      await readTurn(messages, onDelta);
    },
    close: () => messages.close(),
  };
}
