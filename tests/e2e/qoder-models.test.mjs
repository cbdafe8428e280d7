// Qoder's models, against the fake.
import assert from "node:assert/strict";
import { describe } from "node:test";
import { steer } from "./backends/qoder.mjs";
import { listed } from "./support/picker.mjs";
import { failureOf, fake, info } from "./support/qoder-stage.mjs";

describe("Qoder: models", () => {
  const { script, test } = fake({
    config: {
      qoder: {
        maxSessions: 8,
        modelCacheTtlSeconds: 300,
        contextWindows: { "deepseek-v4-pro": 1_000_000, lite: 5 },
      },
    },
  });

  test("built-in and own models are on their routes, and disabled ones on none", async ({
    dsh,
  }) => {
    assert.deepEqual(
      [await listed(dsh, "qoder"), await listed(dsh, "qoder-byok")],
      [
        ["default", "auto", "dfmodel", "dmodel", "lite"],
        ["default", "mine", "acme/coder"],
      ],
    );
    assert.deepEqual(
      (await info(dsh, "auto")).reasoning.efforts.map(({ id }) => id),
      ["none", "low", "high", "max"],
    );
  });

  test("an alias has the live window and efforts, and they go out with the model", async ({
    dsh,
    stream,
    views,
  }) => {
    const { context, inputModalities } = await info(dsh, "deepseek-v4-flash");
    assert.deepEqual([context.contextWindow, inputModalities], [400_000, ["text"]]);
    await stream({ model: "deepseek-v4-flash" });
    await stream({ provider: "qoder-byok", model: "acme/coder" });
    assert.deepEqual(
      views.map(({ model, body }) => [model, body.metadata]),
      [
        ["dfmodel", { contextWindow: 400_000, reasoningEffort: "high" }],
        ["acme/coder", { contextWindow: 200_000, outerProvider: "acme" }],
      ],
    );
  });

  test("a window is chosen in the config", async ({ dsh, stream, views }) => {
    assert.equal((await info(dsh, "dmodel")).context.contextWindow, 1_000_000);
    await stream({ model: "dmodel" });
    assert.deepEqual(
      views.map(({ body }) => body.metadata.contextWindow),
      [1_000_000],
    );
  });

  test("an unknown model or window fails, and never becomes another", async ({ stream, views }) => {
    for (const model of ["no-such-model", "ultimate"])
      assert.equal((await failureOf(stream({ model }))).code, "UNKNOWN_MODEL");
    assert.match(
      (await failureOf(stream({ model: "lite" }))).message,
      /`config.qoder.contextWindows.lite`.*\[32000\]/,
    );
    assert.equal(views.length, 0);
    return { exact: false };
  });

  test("without counts, usage comes from the context ratio, else from the estimate", async ({
    home,
    stream,
  }) => {
    const inputs = [];
    for (const usage of ["ratio", "none"]) {
      steer(home, { usage });
      script({ text: "Counted.", usage: { input: 50_000, cached: 0, output: 9 } });
      inputs.push((await stream({ model: "dfmodel" })).usage.inputTokens);
    }
    assert.deepEqual(inputs, [50_000, 8]);
  });
});
