// The fake Qoder of ../fakes/qoder. scenarios/index.mjs describes the fields.
import { mkdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { recordFile, stateFile } from "../fakes/qoder/state.mjs";
import { root, write } from "../support/home.mjs";

export const fakeCli = join(root, "tests/e2e/fakes/qoder/cli.mjs");

/** Makes `script` an executable of this name in a new folder under `dir`, and returns the folder. */
export function installAs(name, script, dir) {
  const bin = join(dir, "bin");
  mkdirSync(bin, { recursive: true });
  symlinkSync(script, join(bin, name));
  return bin;
}

export const qoder = {
  route: "qoder",
  model: "auto",
  defaultModel: "auto",
  api: "anthropic",
  effort: "max",
  history: "text",
  warm: "always",
  sharesProcess: true,
  steeringRebuilds: true,
  parallel: true,
  images: true,
  usage: true,
  maxTokens: true,
  strays: { cutStream: 1, emptyAnswer: 1, outputLimit: 1, unknownTool: 1, badArguments: 1 },
  hidesErrorText: true,
  errors: { quota: "QUOTA" },
  setUp: ({ dir, model }) => ({
    path: [installAs("qodercli", fakeCli, dir)],
    env: { FAKE_QODER_MODEL_URL: model.url },
  }),
  withoutAdditions: (view) => view,
};

/** Sets the fake's state: see ../fakes/qoder/state.mjs. */
export const steer = (home, state) => write(stateFile(home.dir), { records: true, ...state });

/** What the fake has recorded. */
export const recorded = (home) =>
  readFileSync(recordFile(home.dir), "utf8")
    .split("\n")
    .slice(0, -1)
    .map((line) => JSON.parse(line));
