// Which model a step runs on.
import assert from "node:assert/strict";

export function models(stage) {
  const { backend, script, test } = stage;

  test("the model id `default` is listed, and runs the CLI's default model", async () => {
    const listed = await stage.dsh.run(
      ({ ctx }, route) => ctx.llm.listModels(route),
      backend.route,
    );
    assert.equal(listed.filter(({ id }) => id === "default").length, 1);
    script({ text: "By default." });
    const { text, reason } = await stage.stream({ model: "default" });
    assert.equal(text, "By default.", JSON.stringify(reason));
    assert.equal(stage.views[0].model, backend.defaultModel);
    // The default need not be a model of the kind that this backend's descriptor is about.
    return { exact: false };
  });
}
