// The fake's account, and the two files through which a test steers and watches it.
import { appendFileSync, existsSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";

export const stateFile = (home) => join(home, "fake-qoder.json");
export const recordFile = (home) => join(home, "fake-qoder.ndjson");

/**
 * Read afresh each time, but `loggedOut` and `greeting` only at the start.
 *   loggedOut, catalogDown   no login; no model list
 *   greeting                 fields that replace those of the handshake's answer
 *   usage                    'ratio' hides token counts, 'none' the context ratio too
 *   calls                    'reversed', 'serial', or 'crossed': calls come in the reverse order of their permissions
 *   compacts                 'asks' or 'unasked': it compacts before each model request but a session's first
 *   dropsOldest              on an overflow it drops old messages and tries again, as it does for custom models
 *   fails                    fields of the `result` that ends each turn, with no model request
 *   init, retry              fields that replace those of `system/init`; fields of an `api_retry` that follows it
 *   dies                     the session fails in place of its next model request
 *   records                  it records its start and what it is sent
 */
export const state = () =>
  existsSync(stateFile(homedir())) ? JSON.parse(readFileSync(stateFile(homedir()), "utf8")) : {};

const records = state().records;
export const record = (frame) =>
  records && appendFileSync(recordFile(homedir()), `${JSON.stringify(frame)}\n`);

const model = (value, displayName, fields) => ({
  value,
  displayName,
  description: "",
  source: "system",
  isEnabled: true,
  maxInputTokens: 1_000_000,
  ...fields,
});
const tiers = {
  availableContextWindows: [200_000, 400_000, 1_000_000],
  defaultContextWindow: 200_000,
};

export const MODELS = [
  model("auto", "Auto", {
    isDefault: true,
    isVl: true,
    efforts: ["high", "low", "max"],
    supportsDisabled: true,
    ...tiers,
  }),
  model("dfmodel", "DeepSeek-V4-Flash", {
    efforts: ["high", "max"],
    defaultEffort: "high",
    ...tiers,
    defaultContextWindow: 400_000,
  }),
  model("dmodel", "DeepSeek-V4-Pro", tiers),
  model("lite", "Lite", { maxInputTokens: 32_000, maxOutputTokens: 4000 }),
  model("ultimate", "Ultimate", { isEnabled: false }),
  model("mine", "My key", { source: "user" }),
  model("acme/coder", "Acme", { source: "custom", outerProvider: "acme" }),
];
