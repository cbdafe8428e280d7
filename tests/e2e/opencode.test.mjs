import { opencode1, opencode2 } from "./backends/opencode.mjs";
import { scenarios } from "./scenarios/index.mjs";

scenarios("OpenCode 2: shared scenarios", opencode2);
scenarios("OpenCode 1: shared scenarios", opencode1);
