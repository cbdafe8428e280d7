// The real Codex. scenarios/index.mjs describes the fields.
import { join } from "node:path";
import { withFlags } from "../support/exact.mjs";
import { toolBin, write } from "../support/home.mjs";

/** Writes Codex's config.toml. `top` holds keys that go before the first table. */
export const configure = (dir, model, { top = "", tables = "" } = {}) =>
  write(
    join(dir, ".codex/config.toml"),
    `model_provider = "scripted"\n${top}
[model_providers.scripted]
name = "Scripted"
base_url = "${model.url}/v1"
wire_api = "responses"
${tables}`,
  );

export const codex = {
  route: "codex",
  model: "gpt-6.3-astra",
  defaultModel: "gpt-6.3-astra",
  api: "responses",
  effort: "xhigh",
  history: "structured",
  warm: "always",
  sharesProcess: true,
  parallel: true,
  images: true,
  usage: true,
  maxTokens: false,
  dropsIllFormedText: true,
  hidesRateLimitText: true,
  errors: { quota: "QUOTA", "no-model": "UNKNOWN_MODEL" },
  strays: { unknownTool: 1, badArguments: 1 },
  setUp({ dir, model }) {
    configure(dir, model);
    return { path: [toolBin("codex")] };
  },
  /** Codex adds nothing. The driver marks a failed result in words, as the API has no flag for it. */
  withoutAdditions: withFlags,
};
