// Tools as MCP servers really declare them.
import assert from "node:assert/strict";
import { Dialogue } from "../support/dialogue.mjs";
import { AWKWARD_SCHEMAS, ODD_KEYS, object } from "../support/samples.mjs";
import { PROBE } from "../support/stage.mjs";

/** The tool with this description, as the model was offered it. */
function offered(backend, view, { description }) {
  const { tools } = backend.withoutAdditions(view);
  const tool = tools.find((tool) => tool.description.startsWith(description));
  assert.ok(tool, `"${description}" was not offered`);
  return { ...tool, schema: tool.schema ?? tool.parameters };
}

export function schemas(stage) {
  const { backend, test } = stage;
  const argsOf = ({ calls }) => calls.map((call) => [call.name, JSON.parse(call.arguments)]);

  for (const [kind, { schema, args, told }] of Object.entries(AWKWARD_SCHEMAS)) {
    test(`a schema with ${kind}: the tool is usable, and the model is told all of it`, async () => {
      const tool = { name: "awkward", description: "The awkward one.", parameters: schema };
      const dialogue = new Dialogue(stage, undefined, [PROBE, tool]);
      const step = await dialogue.step({ calls: [{ name: tool.name, args }] });
      assert.deepEqual(argsOf(step), [[tool.name, args]]);
      for (const words of told)
        assert.match(JSON.stringify(offered(backend, step.view, tool)), words);
      dialogue.answer(step);
      await dialogue.step({ text: "Used." });
    });
  }

  test("a schema with odd keys: arguments come back under them, warm and rebuilt", async () => {
    const byKey = (value) => Object.fromEntries(ODD_KEYS.map((key, at) => [key, value(at)]));
    const properties = byKey((at) => ({ type: "string", description: `Value ${at}.` }));
    const rows = { type: "array", items: object(properties) };
    const parameters = object({ ...properties, rows }, { required: [ODD_KEYS[0]] });
    const tool = { name: "awkward", description: "The awkward one.", parameters };
    /** What a model would write: each value under the key that it was offered for it. */
    const filled = (schema) =>
      schema.items
        ? [filled(schema.items)]
        : schema.properties
          ? Object.fromEntries(
              Object.entries(schema.properties).map(([key, inner]) => [key, filled(inner)]),
            )
          : schema.description.match(/Value \d\./)[0];
    const written = (view) => filled(offered(backend, view, tool).schema);

    const dialogue = new Dialogue(stage, undefined, [tool]);
    const first = await dialogue.step((view) => ({
      calls: [{ name: tool.name, args: written(view) }],
    }));
    assert.deepEqual(argsOf(first), [[tool.name, filled(parameters)]]);
    dialogue.answer(first);
    for (const { view } of [await dialogue.step({ text: "Used." }), await dialogue.stepRebuilt()]) {
      if (backend.history !== "structured") continue;
      assert.deepEqual(view.items.find(({ call }) => call).args, written(view));
    }
    return { exact: false };
  });
}
