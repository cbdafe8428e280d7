// Qoder's settings, limits and reports, against the fake.
import assert from "node:assert/strict";
import { join } from "node:path";
import { afterEach, describe } from "node:test";
import { qoder, steer } from "./backends/qoder.mjs";
import { write } from "./support/home.mjs";
import { PROBE, stage } from "./support/stage.mjs";

describe("Qoder: the user's settings, and what the CLI reports", () => {
  const preferences = { dfmodel: { reasoning: { effort: "max" }, contextWindow: 1_000_000 } };
  const settings = `\ufeff// Mine.\r\n${JSON.stringify({ model: { name: "dfmodel", preferences } })}`;
  const self = stage(qoder, {
    prepare: ({ dir }) => write(join(dir, ".qoder/settings.json"), settings),
  });
  const { test } = self;
  afterEach(() => steer(self.home, {}));

  test("model, effort and window fill what the request leaves open", async ({ stream, views }) => {
    await stream({ model: "default" });
    await stream({ model: "default", reasoningEffort: "high" });
    assert.deepEqual(
      views.map(({ model, effort, body }) => [model, effort, body.metadata.contextWindow]),
      [
        ["dfmodel", "max", 1_000_000],
        ["dfmodel", "high", 1_000_000],
      ],
    );
  });

  test("an output limit is kept within the model's own", async ({ stream, views }) => {
    await stream({ model: "lite", maxTokens: 100_000 });
    assert.equal(views[0].maxTokens, 4000);
  });

  for (const [what, init, code, words] of [
    ["another session protocol", { protocol_version: "2.0.0" }, "UNSUPPORTED", /protocol 2\.0\.0/],
    ["a tool of its own", { tools: ["mcp__dsh-host__probe", "Bash"] }, "PROTOCOL", /own, "Bash"/],
    ["a tool of ours missing", { tools: [] }, "PROTOCOL", /dropped the tool "probe"/],
  ]) {
    test(`a turn that starts with ${what} fails`, async ({ home, stream }) => {
      steer(home, { init, fails: {} });
      const { failure } = (await stream({ tools: [PROBE] })).reason;
      assert.equal(failure.code, code);
      assert.match(failure.message, words);
      return { exact: false };
    });
  }

  test("a retry that it announces becomes a failure with the vendor's delay", async ({
    home,
    stream,
  }) => {
    const retry = { error: "rate_limit", error_status: 429, retry_delay_ms: 7000 };
    steer(home, { retry, fails: {} });
    const { failure } = (await stream()).reason;
    assert.deepEqual([failure.code, failure.providerRetryAfterMs], ["RATE_LIMIT", 7000]);
    return { exact: false };
  });

  test("a turn that ends in `max_output_tokens` has run into the output limit", async ({
    home,
    stream,
  }) => {
    steer(home, { fails: { is_error: true, error_code: "max_output_tokens" } });
    assert.deepEqual((await stream()).reason, { kind: "max-tokens" });
    return { exact: false };
  });
});
