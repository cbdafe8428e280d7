// Conversations that change their CLI and their vendor from one step to the next.
import { describe } from "node:test";
import { claudeCode } from "./backends/claude-code.mjs";
import { codex } from "./backends/codex.mjs";
import { opencode2, opencode2Apis } from "./backends/opencode.mjs";
import { qoder } from "./backends/qoder.mjs";
import { together } from "./backends/together.mjs";
import { generated } from "./scenarios/generated.mjs";
import { stage } from "./support/stage.mjs";

describe("Any mix of providers", () => {
  const clis = [claudeCode, codex, opencode2, qoder];
  generated(stage(together(clis)), [...clis, ...Object.values(opencode2Apis)], 24);
});
