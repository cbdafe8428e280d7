// Real DSH, the installed plugin, one backend and the scripted model, set up once for a group of tests.
import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { after, before, it } from "node:test";
import { Dsh, user } from "./dsh.mjs";
import { assertExact } from "./exact.mjs";
import { createHome } from "./home.mjs";
import { startModel } from "./model.mjs";

export const PROBE = {
  name: "probe",
  description: "Asks the test.",
  parameters: { type: "object", properties: { ask: { type: "string" } } },
};
export const probe = (ask) => ({ name: "probe", args: { ask } });

/** Call it inside `describe`. `options` go to `createHome`, and `options.prepare(home)` runs before DSH starts. */
export function stage(backend, options = {}) {
  let replies = [];
  let logged = 0;
  let serial = 0;
  const selection = { provider: backend.route, model: backend.model };
  const steps = () => {
    const file = join(self.home.dir, ".cache/dsh-llmd/logs/dsh-llmd.log");
    const log = existsSync(file) ? readFileSync(file, "utf8") : "";
    return log.split("\n").filter((line) => line.includes(" step "));
  };
  const self = {
    backend,
    selection,
    /** The model's next replies, each a reply or a function of the view. After them it says "unscripted". */
    script: (...next) => replies.push(...next),
    /** A prompt for a test that allows strays. One that arrives only after its test is then kept out of the next. */
    marked: (prompt) => `${prompt} (test ${serial})`,
    /** What the model has been sent in this test. */
    get views() {
      return self.model.requests;
    },
    /** For each step of this test, "warm" or the reason for its rebuild, from the daemon's log. */
    plans: () =>
      steps()
        .slice(logged)
        .map((line) => line.match(/rebuilt=(\w+)/)?.[1] ?? "warm"),
    /** The codes of the steps of this test that failed, as the log spells them. */
    failures: () =>
      steps()
        .slice(logged)
        .flatMap((line) => line.match(/failed=(\w+)/)?.[1] ?? []),
    chat: (resume) => self.dsh.chat(selection, resume),
    /** One request through `ctx.llm.stream`, in a session of DSH's, so that it has a working directory. */
    async stream(request) {
      self.session ??= await self.chat();
      return self.dsh.stream({
        ...selection,
        sessionId: self.session.id,
        system: "The system prompt.",
        messages: [user("The prompt.")],
        ...request,
      });
    },
    async restart(rows) {
      await self.dsh.stop();
      self.dsh = await Dsh.start(self.home, rows);
    },
    /**
     * A test that ends by checking that every request of DSH's reached the model exactly, and no other did.
     * Its body may return `{ strays }`, how many requests of the CLI's own may have begun before our interrupt
     * stopped them, or `{ exact: false }` if requests are not meant to arrive.
     */
    test: (name, body) =>
      it(name, { timeout: Number(process.env.TEST_TIMEOUT_MS ?? 90_000) }, async () => {
        replies = [];
        serial++;
        self.views.length = 0;
        self.session = undefined;
        self.dsh.onProbe = ({ ask }) => `result of ${ask}`;
        await self.dsh.takeRequests();
        logged = steps().length;
        const { strays = 0, exact = true } = (await body(self)) ?? {};
        if (!exact) return;
        const extra = assertExact(backend, await self.dsh.takeRequests(), self.views);
        assert.ok(
          extra.length <= strays,
          `${extra.length} model requests that DSH did not ask for`,
        );
      }),
  };
  before(async () => {
    self.model = await startModel(async (view) => {
      const mark = view.items
        .slice(0, 3)
        .map(({ text }) => text)
        .join()
        .match(/\(test (\d+)\)/);
      if (mark && Number(mark[1]) !== serial) return self.views.pop() && { end: "hang" };
      const reply = replies.shift() ?? { text: "unscripted" };
      const scripted = typeof reply === "function" ? await reply(view) : reply;
      return backend.adaptReply?.(scripted, view) ?? scripted;
    });
    self.home = await createHome(backend, self.model, options);
    await options.prepare?.(self.home);
    self.dsh = await Dsh.start(self.home, options.rows);
    await self.dsh.run(
      ({ ctx }, route) => ctx.llm.listModels(route).catch(() => {}),
      backend.route,
    );
  });
  after(async () => {
    await self.dsh?.stop();
    self.model.close();
  });
  return self;
}
