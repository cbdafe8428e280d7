// The real OpenCode, in both major versions. scenarios/index.mjs describes the fields.
import assert from "node:assert/strict";
import { join } from "node:path";
import { toolBin, write } from "../support/home.mjs";
import { blocksOf } from "../support/model.mjs";

export const API_KEY = "made-up-provider-key";

/** The user's OpenCode config, in a spelling that both versions read. */
export function userConfig(model) {
  const options = { baseURL: `${model.url}/v1`, apiKey: API_KEY };
  const able = {
    reasoning: true,
    temperature: true,
    modalities: { input: ["text", "image"], output: ["text"] },
    limit: { context: 1_000_000, output: 8000 },
    variants: { low: { reasoningEffort: "low" }, high: { reasoningEffort: "high" } },
  };
  const withEffort = (high) => ({ ...able, variants: { high } });
  return {
    model: "scripted/able",
    provider: {
      scripted: {
        npm: "@ai-sdk/openai-compatible",
        options,
        models: { able, "no/tools": { ...able, tool_call: false } },
      },
      signing: {
        npm: "@ai-sdk/anthropic",
        options,
        models: { able: withEffort({ thinking: { type: "enabled", budgetTokens: 2000 } }) },
      },
      responding: { npm: "@ai-sdk/openai", options, models: { able } },
      generating: {
        npm: "@ai-sdk/google",
        options: { ...options, baseURL: `${model.url}/v1beta` },
        models: { "gemini-3-able": withEffort({ thinkingConfig: { thinkingLevel: "high" } }) },
      },
      dialects: {
        npm: "@ai-sdk/openai-compatible",
        options,
        models: { "deepseek-able": able, "kimi-able": able },
      },
      // The hosted models are sent to the scripted model too.
      opencode: { options: { baseURL: options.baseURL } },
    },
  };
}

export const configFile = (dir) => join(dir, ".config/opencode/opencode.json");

const shared = (major) => ({
  route: "opencode-local",
  model: "scripted/able",
  defaultModel: "able",
  api: "chat-completions",
  effort: "high",
  sharesProcess: true,
  parallel: true,
  images: true,
  usage: true,
  errors: { quota: "QUOTA", "no-model": "UNKNOWN_MODEL" },
  setUp({ dir, model }) {
    write(configFile(dir), userConfig(model));
    return { path: [toolBin(`opencode${major}`)], env: { OPENCODE_DISABLE_MODELS_FETCH: "1" } };
  },
});

/** Writes a reply's calls as a fence, in deltas that split the opener and the closer. */
function fenceCalls(reply) {
  const blocks = blocksOf(reply);
  const calls = blocks.filter(({ name }) => name !== undefined);
  if (calls.length === 0 || reply.native) return reply;
  const written = calls.map(
    ({ name, args, raw }) =>
      `{"name": ${JSON.stringify(name)}, "arguments": ${raw ?? JSON.stringify(args ?? {})}}`,
  );
  const fence = { text: ["\n``", "`dsh-", `tool\n[${written}]\n\``, "``\n"] };
  return { ...reply, blocks: [...blocks.filter((block) => !calls.includes(block)), fence] };
}

/** Reads the tools back out of the prompt. */
function withFenceTools(view) {
  assert.deepEqual(view.tools, []);
  const lines =
    `${view.system}\n${view.items[0].text}`.match(/^\{"name":.*"parameters":.*\}$/gm) ?? [];
  return { ...view, tools: lines.map((line) => JSON.parse(line)) };
}

export const opencode2 = {
  ...shared(2),
  history: "structured",
  warm: "always",
  importsEachStep: true,
  maxTokens: true,
  temperature: true,
  marksErrors: false,
  withoutAdditions: (view) => view,
};

/** Version 2 on the other APIs, and on the dialects of Chat Completions. */
export const opencode2Apis = {
  Anthropic: { ...opencode2, model: "signing/able", api: "anthropic", marksErrors: true },
  Responses: { ...opencode2, model: "responding/able", api: "responses", temperature: false },
  Gemini: { ...opencode2, model: "generating/gemini-3-able", api: "gemini" },
  DeepSeek: { ...opencode2, model: "dialects/deepseek-able" },
  Kimi: { ...opencode2, model: "dialects/kimi-able" },
};

/** A model without tool calling. */
export const opencode2Fenced = {
  ...opencode2,
  model: "scripted/no/tools",
  history: "text",
  warm: "never",
  adaptReply: fenceCalls,
  withoutAdditions: withFenceTools,
};

export const opencode1 = {
  ...shared(1),
  history: "text",
  warm: "always",
  maxTokens: false,
  strays: { cutStream: 1, unknownTool: 1 },
  adaptReply: fenceCalls,
  /** All that version 1 adds: our agent's one sentence, the model's name, and a block about the empty directory. */
  withoutAdditions(view) {
    const added =
      /^You are a helpful assistant\.\nYou are powered by .*\n.*\n<env>\n(?: {2}.*\n)+<\/env>\n?/;
    assert.match(view.system, added);
    return withFenceTools({ ...view, system: view.system.replace(added, "") });
  },
};

/** Sets up a version 2 behind a wrapper that runs `command` on each `$plugin` of ours that matches `names`. */
export const withEditedPlugins = (names, command) => (context) => {
  const script = `#!/bin/sh
for plugin in ../opencode-servers/.tmp*/dsh-llmd-plugins/${names}/index.js; do
  [ ! -e "$plugin" ] || ${command}
done
exec opencode "$@"`;
  const cliPath = write(join(context.dir, "changed-opencode"), script, { mode: 0o755 });
  return { ...opencode2.setUp(context), config: { opencode: { cliPath } } };
};

/** Stands for a version whose plugin interface has changed. */
export const withBrokenPlugins = (names) =>
  withEditedPlugins(
    names,
    `echo 'export default { id: "gone", setup: (ctx) => ctx.gone.hook() }' >"$plugin"`,
  );

export const opencode2Fallback = {
  ...opencode1,
  setUp: withBrokenPlugins("dsh-llmd"),
  withoutAdditions(view) {
    assert.ok(
      view.system.startsWith("You are a helpful assistant.\n") && view.system.length < 1000,
      view.system,
    );
    return withFenceTools({ ...view, system: "" });
  },
};
