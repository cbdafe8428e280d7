// The real OpenCode, in both major versions. scenarios/index.mjs describes the fields.
import assert from "node:assert/strict";
import { join } from "node:path";
import { toolBin, write } from "../support/home.mjs";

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
  return {
    model: "scripted/able",
    provider: {
      scripted: {
        npm: "@ai-sdk/openai-compatible",
        options,
        models: { able, "no/tools": { ...able, tool_call: false } },
      },
      signing: { npm: "@ai-sdk/anthropic", options, models: { able: { ...able, variants: {} } } },
      // The hosted models are sent to the scripted model too.
      opencode: { options: { baseURL: options.baseURL } },
    },
  };
}

export const configFile = (dir) => join(dir, ".config/opencode/opencode.json");

const shared = (major) => ({
  route: "opencode-local",
  model: "scripted/able",
  effort: "high",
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
function fenceCalls({ calls, ...reply }) {
  if (!calls || reply.native) return { calls, ...reply };
  const written = calls.map(
    ({ name, args, raw }) =>
      `{"name": ${JSON.stringify(name)}, "arguments": ${raw ?? JSON.stringify(args ?? {})}}`,
  );
  return {
    ...reply,
    text: [reply.text ?? [], "\n``", "`dsh-", `tool\n[${written}]\n\``, "``\n"].flat(),
  };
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
  warm: "never",
  maxTokens: true,
  marksErrors: false,
  withoutAdditions: (view) => view,
};

/** A model without tool calling. */
export const opencode2Fenced = {
  ...opencode2,
  model: "scripted/no/tools",
  history: "text",
  adaptReply: fenceCalls,
  withoutAdditions: withFenceTools,
};

export const opencode1 = {
  ...shared(1),
  history: "text",
  warm: "always",
  maxTokens: false,
  resumesCutStream: true,
  adaptReply: fenceCalls,
  /** All that version 1 adds: our agent's one sentence, the model's name, and a block about the empty directory. */
  withoutAdditions(view) {
    const added =
      /^You are a helpful assistant\.\nYou are powered by .*\n.*\n<env>\n(?: {2}.*\n)+<\/env>\n?/;
    assert.match(view.system, added);
    return withFenceTools({ ...view, system: view.system.replace(added, "") });
  },
};

/** A version 2 whose plugin interface has changed, which a wrapper brings about by breaking our plugin. */
export const opencode2Fallback = {
  ...opencode1,
  setUp(context) {
    const script = `#!/bin/sh
plugin=../opencode-dsh-llmd-plugin/index.js
[ ! -e $plugin ] || echo 'export default { id: "dsh-llmd", setup: (ctx) => ctx.gone.hook() }' >$plugin
exec opencode "$@"`;
    const cliPath = write(join(context.dir, "changed-opencode"), script, { mode: 0o755 });
    return { ...opencode2.setUp(context), config: { opencode: { cliPath } } };
  },
  withoutAdditions(view) {
    assert.ok(
      view.system.startsWith("You are a helpful assistant.\n") && view.system.length < 1000,
      view.system,
    );
    return withFenceTools({ ...view, system: "" });
  },
};
