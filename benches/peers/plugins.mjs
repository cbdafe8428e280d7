// The DSH plugins that we replace, as far as npm has them: dsh-llm-qodersdk and dsh-opencode-local are not there.
import { join } from "node:path";
import { bridgeOn } from "../../tests/e2e/backends/bridge.mjs";
import { write } from "../../tests/e2e/support/home.mjs";
import { oldAdapterRows } from "../../tests/e2e/support/old-adapter.mjs";
import { loadDsh } from "../host.mjs";

export const PLUGINS = [
  {
    name: "dsh-llm-agent-virtualization",
    fake: "a Node bridge",
    backend: bridgeOn(({ dir }) => ({
      args: [join(import.meta.dirname, "instant-bridge.mjs")],
      cwd: dir,
      models: [
        { id: "agent", configPath: write(join(dir, "bridge.json"), {}), contextWindow: 200_000 },
      ],
    })),
    /** The options of `startHost` that load it. */
    async load(home) {
      const [{ name: plugin, config }] = oldAdapterRows(home)[1].insert;
      return { plugin, config, before: [(await loadDsh("dsh-subprocess-local")).default] };
    },
  },
];
