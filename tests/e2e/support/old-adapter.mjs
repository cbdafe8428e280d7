// The published dsh-llm-agent-virtualization, unmodified, as a plugin of DSH 0.1.0, the last that loads it.
// scripts/pins/bridge.sh fetches it.
import { cpSync, existsSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { root, write } from "./home.mjs";

/**
 * Rows that put the old plugin in the place of ours, for `Dsh.start(home, rows)` or `home.runTask(task, rows)`.
 * `config` needs a `command`, since the bridge that the plugin bundles is a stub here.
 */
export function oldAdapterRows(home, config = home.config.agents) {
  const modules = join(home.dir, "old-adapter/node_modules");
  const plugin = join(modules, "dsh-llm-agent-virtualization");
  if (!existsSync(plugin)) {
    cpSync(join(root, ".tools/old-adapter/package"), plugin, { recursive: true });
    // Its peers are DSH's own copies.
    symlinkSync(
      join(root, ".tools/dsh-0.1.0/node_modules/.pnpm/node_modules/@deepseek-ai"),
      join(modules, "@deepseek-ai"),
    );
    // It imports this one function, to see which of its default models are installed.
    write(join(modules, "agent-virtualization/package.json"), { type: "module", main: "index.js" });
    write(
      join(modules, "agent-virtualization/index.js"),
      "export const executableOnPathSync = () => undefined",
    );
  }
  return [
    { id: "llmd", disabled: true },
    { insert: [{ id: "llm-agent-virtualization", name: join(plugin, "dist/index.js"), config }] },
  ];
}
