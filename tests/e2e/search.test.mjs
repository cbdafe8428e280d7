// DSH's own `web_search` tool, served by the vendor's hosted search on the real CLIs.
import assert from "node:assert/strict";
import { describe } from "node:test";
import { claudeCode } from "./backends/claude-code.mjs";
import { codex } from "./backends/codex.mjs";
import { copilot } from "./backends/copilot.mjs";
import { together } from "./backends/together.mjs";
import { stage } from "./support/stage.mjs";

const QUERY = "/compact @secret.txt $skill 天气";
const PAGES = [
  { url: "https://one.example/a?b=1", title: "The first page" },
  { url: "https://two.example/", title: "The second page" },
];
const ASKS = { calls: [{ name: "web_search", args: { queries: [QUERY] } }] };
const FINDS = { blocks: [{ search: PAGES }, { text: "A summary, with https://made-up.example." }] };
const CALLS_TOOL = { calls: [{ name: "WebSearch", args: { query: QUERY } }] };

const toolsOf = ({ tools }) => tools.map(({ name }) => name);
const textOf = ({ results: [result] }) => result.content.map(({ text }) => text).join("");
const configure = (self, more, rows = []) =>
  self.restart([{ id: "llmd", config: { ...self.home.config, ...more } }, ...rows]);

/** Runs a turn in which the model searches once. `replies` are for the search's own requests. */
async function searchTurn({ chat, script }, ...replies) {
  script(ASKS, ...replies, { text: "Done." });
  const turn = await (await chat()).say("Look it up.");
  assert.equal(turn.text, "Done.");
  return turn;
}

for (const [backend, before] of [
  [claudeCode, [CALLS_TOOL]],
  [codex, []],
]) {
  describe(`web search on ${backend.route}`, () => {
    const { test } = stage(backend);

    test("returns the vendor's sources, from a session with no other tool and no history", async (self) => {
      const text = textOf(await searchTurn(self, ...before, FINDS));
      const links = text.match(/\[.*\]\(.*\)/g);
      assert.deepEqual(
        links,
        PAGES.map(({ url, title }) => `[${title}](${url})`),
        text,
      );
      assert.match(text, /A summary/);
      const searches = self.views.slice(1, -1);
      assert.deepEqual(searches.map(toolsOf), [...before.map(() => ["WebSearch"]), ["web_search"]]);
      for (const { raw, model } of searches) {
        assert.ok(raw.includes(QUERY) && !raw.includes("Look it up."), raw);
        assert.match(model, /haiku|gpt-5\.5/);
      }
      assert.deepEqual(self.plans(), ["New", "warm"]);
      return { strays: searches.length };
    });

    test("an answer with no search behind it is a failure", async (self) => {
      const turn = await searchTurn(self, { text: "From memory." });
      assert.ok(turn.results[0].isError);
      assert.match(textOf(turn), /did not search the web/);
      return { strays: 1 };
    });

    test("a vendor's refusal reaches the conversation", async (self) => {
      assert.match(textOf(await searchTurn(self, { error: "quota" })), /limit/i);
      return { strays: 1 };
    });

    test("Stop ends the search's request", async ({ chat, script }) => {
      const asked = Promise.withResolvers();
      script(ASKS, (view) => (asked.resolve(view), { end: "hang" }));
      const conversation = await chat();
      const turn = conversation.say("Look it up.");
      const { closed } = await asked.promise;
      await conversation.cancel();
      await Promise.all([closed, turn]);
      return { strays: 1 };
    });
  });
}

describe("the choice of a search provider", () => {
  const { test } = stage(together([copilot, claudeCode, codex]));

  test("a query does not go to another vendor unasked", async (self) => {
    assert.match(textOf(await searchTurn(self)), /Copilot offers DSH no web search.*`webSearch: /);
    return { exact: false };
  });

  test("`webSearch` names one", async (self) => {
    await configure(self, { webSearch: "claude-code" });
    assert.match(textOf(await searchTurn(self, CALLS_TOOL, FINDS)), /The first page/);
    const failed = await searchTurn(self, CALLS_TOOL, {
      blocks: [{ search: "too_many_requests" }],
    });
    assert.match(textOf(failed), /did not search the web.*too_many_requests/);
    return { exact: false };
  });

  test("`webSearch: false` leaves DSH as it was", async (self) => {
    await configure(self, { webSearch: false });
    assert.match(textOf(await searchTurn(self)), /DEEPSEEK_API_KEY/);
    return { exact: false };
  });

  test("a provider that works keeps its place, unless DSH is told to use ours", async (self) => {
    const deepseek = {
      id: "web-search-deepseek",
      config: { apiKey: "scripted", baseURL: `${self.model.url}/v1` },
    };
    await configure(self, { webSearch: "codex" }, [deepseek]);
    await searchTurn(self, { error: "server" });
    assert.equal(self.views.at(-2).headers["x-api-key"], "scripted");
    // With none named, DSH chooses among those that are available.
    await configure(self, { webSearch: "codex" }, [{ id: "web", config: {} }]);
    assert.match(
      textOf(await searchTurn(self)),
      /registered \(deepseek-official, deepseek-search-api\)/,
    );
    await configure(self, { webSearch: "codex" }, [
      deepseek,
      { id: "web", config: { searchProvider: "llmd" } },
    ]);
    assert.match(textOf(await searchTurn(self, FINDS)), /The first page/);
    return { exact: false };
  });
});
