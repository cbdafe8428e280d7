// Rows of the route agent-virtualization that run on our own drivers, with the real CLIs and no bridge.
import assert from "node:assert/strict";
import { describe } from "node:test";
import { claudeCode } from "./backends/claude-code.mjs";
import { codex, configure } from "./backends/codex.mjs";
import { probe, stage } from "./support/stage.mjs";

const route = "agent-virtualization";
const list = (dsh, route) =>
  dsh.run(
    async ({ ctx }, route) =>
      Promise.all(
        (await ctx.llm.listModels(route)).map(({ id }) => ctx.llm.resolveModelInfo(route, id)),
      ),
    route,
  );
const abilities = ({ context, inputModalities, reasoning }) => ({
  context,
  inputModalities,
  reasoning,
});

for (const [cli, other] of [
  [claudeCode, codex],
  [codex, claudeCode],
]) {
  describe(`Preset rows, with only ${cli.route} installed`, () => {
    const model = `local-${cli.route}`;
    const { script, test } = stage({ ...cli, route, model });

    test("with no section, nothing is listed, and a saved row still runs", async ({
      dsh,
      stream,
    }) => {
      assert.deepEqual(await list(dsh, route), []);
      assert.equal((await stream()).reason.kind, "stop");
    });

    test("the default catalog has its row alone, with the abilities of the CLI's default model", async (self) => {
      await self.restart([{ id: "llmd", config: { ...self.home.config, agents: {} } }]);
      const { dsh } = self;
      const rows = await list(dsh, route);
      assert.deepEqual(
        rows.map(({ id }) => id),
        ["default", model],
      );
      assert.deepEqual(abilities(rows[0]), abilities((await list(dsh, cli.route))[0]));
    });

    test("a tool round runs warm on that model", async ({ chat, dsh, plans, stream, views }) => {
      script({ calls: [probe("x")] }, { text: "Done." });
      assert.equal((await (await chat()).say("Go.")).text, "Done.");
      assert.deepEqual(plans(), ["New", "warm"]);
      await stream({ provider: cli.route, model: (await list(dsh, cli.route))[0].id });
      assert.equal(views[0].model, views[2].model);
    });

    test("`models` is exact, and rows saved by the old plugin need no bridge", async (self) => {
      const models = [
        { id: "work", name: "Work", preset: cli.route, contextWindow: 123_456 },
        { id: "gone", preset: cli.route, configPath: "/nowhere/agent.json" },
        {
          id: "saved",
          configPath: `/old/node_modules/dsh-llm-agent-virtualization/presets/${cli.route}.json`,
        },
        { id: "absent", preset: other.route },
      ];
      await self.restart([{ id: "llmd", config: { ...self.home.config, agents: { models } } }]);
      const rows = await list(self.dsh, route);
      assert.deepEqual(
        [rows.map(({ name }) => name), rows[1].context.contextWindow],
        [["Default (Work)", "Work", "gone", "saved"], 123_456],
      );
      const ends = [];
      for (const id of ["work", "gone", "saved", model])
        ends.push((await self.stream({ model: id })).reason);
      assert.deepEqual(
        ends.map(({ kind, failure }) => failure?.code ?? kind),
        ["stop", "stop", "stop", "UNKNOWN_MODEL"],
      );
      return { exact: false };
    });
  });
}

describe("A preset row", () => {
  stage({ ...codex, route, model: "local-codex" }).test(
    "follows the CLI's default model in a conversation that is warm",
    async ({ chat, home, model, views }) => {
      const conversation = await chat();
      await conversation.say("Before.");
      configure(home.dir, model, { top: 'model = "gpt-5.5"' });
      await conversation.say("After.");
      assert.deepEqual(
        views.map(({ model }) => model),
        [codex.defaultModel, "gpt-5.5"],
      );
    },
  );
});
