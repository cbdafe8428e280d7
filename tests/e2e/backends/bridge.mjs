// A fake model-provider/v1 bridge. scenarios/index.mjs describes the fields.
import assert from "node:assert/strict";
import { join } from "node:path";
import { root, write } from "../support/home.mjs";

export const fake = (name) => join(root, "tests/e2e/fakes", name);

/** The route with a bridge that runs on Node. `keys({ dir, model })` gives the rest of the section `agents`. */
export const bridgeOn = (keys) => ({
  route: "agent-virtualization",
  model: "agent",
  setUp: (home) => ({ config: { agents: { command: process.execPath, ...keys(home) } } }),
});

export const bridge = {
  ...bridgeOn(({ dir, model }) => ({
    args: [fake("bridge.mjs")],
    models: [
      {
        id: "agent",
        configPath: write(join(dir, "bridge.json"), { url: model.url }),
        contextWindow: 200_000,
      },
    ],
  })),
  defaultModel: "agent",
  api: "anthropic",
  history: "text",
  warm: "turn",
  steeringRebuilds: true,
  parallel: false,
  images: false,
  usage: false,
  maxTokens: false,
  hidesStopReason: true,
  errors: { quota: "QUOTA", "no-model": "PROVIDER" },
  /** The task opens with two fixed paragraphs. */
  withoutAdditions(view) {
    const [task, ...items] = view.items;
    const opening =
      /^Complete the following model step .*\n\nUse only the supplied Action Space\. .*\n\n(?=SYSTEM\n|CONVERSATION\n)/;
    assert.match(task.text, opening);
    return { ...view, items: [{ ...task, text: task.text.replace(opening, "") }, ...items] };
  },
};
