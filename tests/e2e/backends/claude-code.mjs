// The real Claude Code. scenarios/index.mjs describes the fields.
import assert from "node:assert/strict";
import { toolBin } from "../support/home.mjs";

export const claudeCode = {
  route: "claude-code",
  model: "default",
  defaultModel: "claude-opus-5-6",
  api: "anthropic",
  effort: "xhigh",
  history: "structured",
  warm: "always",
  stopRebuilds: true,
  parallel: true,
  images: true,
  usage: true,
  maxTokens: true,
  errors: { "no-model": "UNKNOWN_MODEL" },
  strays: { noModel: 1, emptyAnswer: 1, outputLimit: 1 },
  hidesRefusedReasoning: true,
  setUp: ({ model }) => ({
    path: [toolBin("claude")],
    env: { ANTHROPIC_BASE_URL: model.url, ANTHROPIC_API_KEY: "scripted" },
    config: { claudeCode: { useApiKey: true } },
  }),
  /** All that Claude Code adds: a billing marker and a sentence before the system prompt. */
  withoutAdditions(view) {
    const [marker, identity, ...system] = view.system.split("\n");
    assert.match(
      `${marker} ${identity}`,
      /^x-anthropic-billing-header: .* You are .*Claude Agent SDK\.$/,
    );
    // The driver splits these words, which the CLI would take for its own.
    const items = view.items
      .filter(({ text }) => text !== "ntent)")
      .map((item) => (item.text === "(no co" ? { ...item, text: "(no content)" } : item));
    return { ...view, system: system.join("\n"), items };
  },
};
