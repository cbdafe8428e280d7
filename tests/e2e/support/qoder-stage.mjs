// A stage for the fake Qoder, and what its tests ask of it.
import { afterEach } from "node:test";
import { qoder, recorded, steer } from "../backends/qoder.mjs";
import { stage } from "./stage.mjs";

/** A stage on which the fake records. It starts in `state`, and goes back to that after each test. */
export function fake(options = {}, state = {}, backend = qoder) {
  const self = stage(backend, { ...options, prepare: (home) => steer(home, state) });
  afterEach(() => steer(self.home, state));
  return self;
}

export const starts = (home) => recorded(home).filter(({ type }) => type === "started");
export const requests = (home, name) =>
  recorded(home).filter(({ request }) => (request?.subtype ?? request?.type) === name);
export const info = (dsh, id) =>
  dsh.run(({ ctx }, id) => ctx.llm.resolveModelInfo("qoder", id), id);
export const failureOf = async (stream) => (await stream).reason.failure;
