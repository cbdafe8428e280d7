// The vendor's `@openai/codex-sdk`, which starts `codex exec` and resumes its thread on each turn.
// benches/pins/codex-sdk.sh fetches it. It takes no host tools, so there is no `result`.
import { globSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { root, write } from "../../tests/e2e/support/home.mjs";

const { Codex } = await import(
  pathToFileURL(join(root, ".tools/codex-sdk/node_modules/@openai/codex-sdk/dist/index.js"))
);
/** The native program that the daemon and the floor run. The SDK would start an older one of its own. */
const [codexPathOverride] = globSync(
  join(root, ".tools/codex/node_modules/@openai/*/vendor/*/bin/codex"),
);

export async function startEachTurn({ env, dir, model, system }) {
  const config = system
    ? { model_instructions_file: write(join(dir, "instructions.md"), system) }
    : {};
  const codex = new Codex({ env, config, codexPathOverride });
  const thread = codex.startThread({
    model,
    workingDirectory: dir,
    skipGitRepoCheck: true,
    sandboxMode: "read-only",
    approvalPolicy: "never",
  });
  return {
    /** The SDK gives no deltas: its first text is the whole message. */
    async say(text, onDelta) {
      for await (const { type, item, error } of (await thread.runStreamed(text)).events) {
        if (type === "turn.failed") throw new Error(error.message);
        if (item?.type === "agent_message") onDelta?.();
      }
    },
    async close() {},
  };
}
