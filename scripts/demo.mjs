// The part of scripts/demo that runs offline, in a throwaway HOME.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { claudeCode } from "../tests/e2e/backends/claude-code.mjs";
import { createHome } from "../tests/e2e/support/home.mjs";
import { startModel } from "../tests/e2e/support/model.mjs";

const TASK = "What does notes.txt say?";

const model = await startModel(({ tools, items }) => {
  if (tools.length === 0) return { text: "Reading the notes" };
  const result = items.find((item) => item.result);
  console.log(
    `model  <- Claude Code: ${tools.length} DSH tools and ${result ? "the tool's result" : "the task"}`,
  );
  if (result) return { text: `It says: ${result.text.match(/DSH ran.*/)}` };
  console.log("model  -> calls read(notes.txt)");
  return { calls: [{ name: "read", args: { file_path: "notes.txt" } }] };
});
console.log("\nDSH and Claude Code are real. The model is scripted, and runs on this machine.\n");
const home = await createHome(claudeCode, model);
writeFileSync(
  join(home.project, "notes.txt"),
  "DSH ran the tool, and the CLI only passed the thinking on.\n",
);
console.log(`task   -> ${TASK}`);
const { stdout } = await home.runTask(TASK);
console.log(`answer <- ${stdout.trim()}`);
model.close();
