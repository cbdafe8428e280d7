// The real Copilot CLI, logged in to a made-up GitHub. scenarios/index.mjs describes the fields.
import { mkdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { withFlags } from "../support/exact.mjs";
import { logInToCopilot, startGitHub } from "../support/github.mjs";
import { toolBin } from "../support/home.mjs";

const entry = (id, endpoint, vendor, supports) => ({
  id,
  name: id,
  vendor,
  model_picker_enabled: true,
  policy: { state: "enabled" },
  supported_endpoints: [endpoint],
  capabilities: {
    type: "chat",
    limits: {
      max_context_window_tokens: 1_100_000,
      max_prompt_tokens: 1_000_000,
      max_output_tokens: 32_000,
    },
    supports: {
      streaming: true,
      tool_calls: true,
      parallel_tool_calls: true,
      vision: true,
      reasoning_effort: ["low", "high"],
      ...supports,
    },
  },
});

const CAPTIONS = ["Attached image", "Here is an image:", "[Image:]"];

export const MODELS = [
  entry("chat-able", "/chat/completions", "Azure OpenAI"),
  entry("claude-able", "/v1/messages", "Anthropic", { adaptive_thinking: true }),
  entry("gpt-able", "/responses", "OpenAI"),
];

export const copilot = {
  route: "copilot",
  model: "chat-able",
  defaultModel: "chat-able",
  api: "chat-completions",
  effort: "high",
  history: "structured",
  warm: "always",
  sharesProcess: true,
  parallel: true,
  images: true,
  usage: true,
  maxTokens: false,
  errors: { quota: "QUOTA", "no-model": "UNKNOWN_MODEL" },
  async setUp({ dir, model }) {
    model.pages.models = { data: MODELS };
    logInToCopilot(join(dir, ".copilot"));
    // Else the CLI would unpack 235 MB into each home.
    const unpacked = join(toolBin("copilot"), "../../cache/pkg");
    for (const folder of [unpacked, join(dir, ".cache/copilot")])
      mkdirSync(folder, { recursive: true });
    symlinkSync(unpacked, join(dir, ".cache/copilot/pkg"));
    const env = await startGitHub(model);
    return { path: [toolBin("copilot")], config: { copilot: { env } } };
  },
  strays: { outputLimit: 1 },
  rebuildDropsReasoning: true,
  dropsIllFormedText: true,
  /** All that Copilot adds is a caption before each image. The driver marks a failed result in words. */
  withoutAdditions(view) {
    const isCaption = ({ text }, at) =>
      CAPTIONS.includes(text) && view.items.slice(at + 1, at + 3).some(({ image }) => image);
    const uncaptioned = (item, at) => {
      if (!isCaption(item, at)) return item;
      return "result" in item ? { ...item, text: "" } : [];
    };
    return withFlags({ ...view, items: view.items.flatMap(uncaptioned) });
  },
};

/** Where reasoning parts an answer's calls, Copilot puts each result right after its call, as the Responses API allows. */
function withResultsLast(view) {
  const answerOf = (id) => id?.match(/^call_(\d+)_/)?.[1];
  const items = [...view.items];
  for (const item of view.items.toReversed().filter(({ result }) => answerOf(result))) {
    const at = items.indexOf(item);
    const lastCall = items.findLastIndex(({ call }) => answerOf(call) === answerOf(item.result));
    if (lastCall > at) items.splice(lastCall, 0, ...items.splice(at, 1));
  }
  return { ...view, items };
}

export const copilotApis = {
  Anthropic: { ...copilot, model: "claude-able", api: "anthropic", rebuildDropsReasoning: false },
  Responses: {
    ...copilot,
    model: "gpt-able",
    api: "responses",
    withoutAdditions: (view) => withResultsLast(copilot.withoutAdditions(view)),
  },
};
