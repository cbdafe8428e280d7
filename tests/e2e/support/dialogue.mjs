// A conversation whose history the test writes itself, where `stage.chat()` leaves that to DSH's agent loop.
import assert from "node:assert/strict";
import { result, user } from "./dsh.mjs";
import { PROBE } from "./stage.mjs";
import { assertWhole } from "./whole.mjs";

/** An answer that a provider of another plugin gave. */
export const foreign = (...content) => ({
  role: "assistant",
  source: { kind: "model", provider: "elsewhere", model: "another" },
  content,
});
export const thought = (text) => ({ type: "reasoning", text });
export const call = (id, ask) => ({
  type: "tool-call",
  id,
  name: PROBE.name,
  arguments: JSON.stringify({ ask }),
});

export class Dialogue {
  #stage;
  #rebuilds = 0;

  constructor(stage, messages = [user("The prompt.")], tools = [PROBE]) {
    this.#stage = stage;
    this.messages = [...messages];
    this.tools = tools;
  }

  add(...messages) {
    this.messages.push(...messages);
  }

  /** Gives each call of a step an ordinary result. */
  answer({ calls }) {
    for (const made of calls)
      this.add(result(made, `The result in place ${this.messages.length}.`));
  }

  /** Changes the system prompt, so that no warm session can take the next step. */
  rebuild() {
    this.#rebuilds++;
  }

  /** One step, which has to succeed and show the model the whole history. Its answer joins the history. */
  async step(reply, backend = this.#stage.backend) {
    const { messages, tools } = this;
    const before = this.#stage.views.length;
    this.#stage.script(reply);
    const step = await this.#stage.stream({
      provider: backend.route,
      model: backend.model,
      system: `The system prompt, version ${this.#rebuilds}.`,
      messages,
      tools,
    });
    assert.notEqual(step.reason.kind, "error", JSON.stringify(step.reason.failure));
    assert.equal(this.#stage.views.length - before, 1, "one step is one model request");
    const view = this.#stage.views.at(-1);
    assertWhole(backend, messages, view);
    this.add(step.message);
    return { ...step, view };
  }

  /** Asks once more after a rebuild. A backend that rebuilds real turns has to show them as it did before. */
  async stepRebuilt(backend = this.#stage.backend) {
    const before = this.#stage.views.at(-1);
    this.add(user(`A question in place ${this.messages.length}.`));
    this.rebuild();
    const step = await this.step({ text: `An answer in place ${this.messages.length}.` }, backend);
    if (backend.history === "structured") {
      const isKept = ({ role, reasoning }) =>
        role !== "system" && !(backend.rebuildDropsReasoning && reasoning !== undefined);
      // Calls that only reasoning kept apart become one batch, with their results after it.
      const kinds = backend.rebuildDropsReasoning
        ? [({ result }) => result, ({ result }) => !result]
        : [() => true];
      assert.deepEqual(step.view.tools, before.tools);
      for (const isOfKind of kinds) {
        const turns = ({ items }) => items.filter(isKept).filter(isOfKind);
        assert.deepEqual(turns(step.view).slice(0, turns(before).length), turns(before));
      }
    }
    return step;
  }
}
