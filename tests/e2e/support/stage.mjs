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

const described = (refusals) =>
  refusals
    .map(({ rule, message, view }) => `Refused by the ${view.api} rule "${rule}": ${message}`)
    .join("\n");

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
     * stopped them; `{ exact: false }` if requests are not meant to arrive; and `{ refusals }`, the names of the
     * vendor's rules that it means to break. Any other refusal fails it.
     */
    test: (name, body, timeout = Number(process.env.TEST_TIMEOUT_MS ?? 90_000)) =>
      it(name, { timeout }, async () => {
        await self.begin();
        await self.check(() => body(self));
      }),
    /** Forgets the replies, requests and steps so far. */
    async begin() {
      replies = [];
      serial++;
      self.model.reset();
      self.session = undefined;
      self.dsh.onProbe = ({ ask }) => `result of ${ask}`;
      await self.dsh.takeRequests();
      logged = steps().length;
    },
    /** Runs the body of a test, and then its checks. */
    async check(body) {
      let outcome;
      try {
        outcome = await body();
      } catch (cause) {
        if (self.model.refusals.length === 0) throw cause;
        throw new Error(`${cause.message}\n${described(self.model.refusals)}`, { cause });
      }
      const { strays = 0, exact = true, refusals = [] } = outcome ?? {};
      const unexpected = self.model.refusals.filter(({ rule }) => !refusals.includes(rule));
      assert.ok(unexpected.length === 0, described(unexpected));
      if (!exact) return;
      // A request that was refused has reached the model too.
      const refused = self.model.refusals.map(({ view }) => view);
      const left = assertExact(backend, await self.dsh.takeRequests(), [...self.views, ...refused]);
      const extra = left.filter((view) => !refused.includes(view));
      assert.ok(extra.length <= strays, `${extra.length} model requests that DSH did not ask for`);
    },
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
