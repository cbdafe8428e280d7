// The versions of DSH that scripts/lib.sh and scripts/pins/ fetch.
import { join } from "node:path";
import { fileURLToPath } from "node:url";

export const root = fileURLToPath(new URL("../../../", import.meta.url));
/** `scripts/test latest` names another. */
const tools = process.env.DSH_LLMD_TEST_TOOLS ?? join(root, ".tools");
/** The folder of the executables that came from npm under this name. */
export const toolBin = (name) => join(tools, name, "node_modules/.bin");

const wheelBin = (name) => join(tools, name, "bin");

/** `bin` holds its `dsh`, and `rows` are added to its config; `optionalRows` too, where a test steers it. */
export const current = {
  version: "0.2.1-rc.2",
  bin: wheelBin("dsh"),
  rows: [],
  optionalRows: [
    { insert: [{ id: "auto-review", name: "@deepseek-ai/dsh-experimental-auto-review" }] },
  ],
};

/** This wheel lacks a package that titles need. */
export const dsh015 = {
  version: "0.1.5-rc.1",
  bin: wheelBin("dsh-0.1.5"),
  rows: [{ id: "session-title-llm", disabled: true }],
};

/** The last to have a checker of the stream's grammar. */
export const dsh010 = {
  version: "0.1.0-rc.8",
  bin: toolBin("dsh-0.1.0"),
  rows: [
    {
      insert: [
        { id: "invariants", name: "@deepseek-ai/dsh-invariants" },
        { id: "llm-invariant", name: "@deepseek-ai/dsh-llm/invariant" },
      ],
    },
  ],
};
