// What OpenCode keeps on disk: the user's logins and sessions, and nothing of a conversation.
import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { DatabaseSync } from "node:sqlite";
import { describe } from "node:test";
import { opencode1, opencode2, withBrokenPlugins } from "./backends/opencode.mjs";
import { Dsh, result, user } from "./support/dsh.mjs";
import { logIn1, logIn2 } from "./support/opencode-logins.mjs";
import { assertGone, daemonOf, descendants, kill } from "./support/processes.mjs";
import { PROBE, probe, stage } from "./support/stage.mjs";

const CANARY = "canary-5c1d";
const STORED_KEY = "made-up-stored-key";

const filesWithCanary = (dir) =>
  readdirSync(dir, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((entry) => join(entry.parentPath, entry.name))
    .filter((file) => readFileSync(file).includes(CANARY));

/** Puts the canary in every part of a conversation. It is outside any session of DSH's, so DSH stores none of it. */
async function converse({ script, selection }, dsh) {
  const request = { ...selection, system: CANARY, tools: [{ ...PROBE, description: CANARY }] };
  const body = { error: { message: `Cannot discuss ${CANARY}.`, type: "invalid_request_error" } };
  script(
    { reasoning: CANARY, text: CANARY, calls: [probe(CANARY)] },
    { error: { status: 400, body } },
  );
  const first = await dsh.stream({ ...request, messages: [user(CANARY)] });
  const messages = [user(CANARY), first.message, result(first.calls[0], CANARY)];
  assert.equal((await dsh.stream({ ...request, messages })).reason.kind, "error");
}

function loginsAndSessions({ dir }) {
  using database = new DatabaseSync(join(dir, ".local/share/opencode/opencode.db"), {
    readOnly: true,
  });
  const tables = ["credential", "session_v2", "session_message", "event"];
  return tables.map((table) => database.prepare(`SELECT * FROM ${table}`).all());
}

for (const [name, backend, logIn] of [
  ["OpenCode 2", opencode2, logIn2],
  ["OpenCode 1", opencode1, logIn1],
  ["OpenCode 2 with no plugin", { ...opencode1, setUp: withBrokenPlugins("*") }],
]) {
  describe(`${name}: the disk`, () => {
    const { script, test } = stage(backend, { prepare: (home) => logIn?.(home, STORED_KEY) });

    test("a conversation leaves nothing, and the user's login works", async (self) => {
      const before = logIn === logIn2 && loginsAndSessions(self.home);
      await converse(self, self.dsh);
      const daemon = daemonOf(self.dsh);
      await self.restart();
      await assertGone([daemon]);
      assert.deepEqual(filesWithCanary(self.home.dir), []);
      if (logIn) assert.equal(self.views[0].headers.authorization, `Bearer ${STORED_KEY}`);
      if (before) {
        assert.deepEqual([before[0].length, before[1].length], [1, 1]);
        assert.deepEqual(loginsAndSessions(self.home), before);
      }
      return { exact: false };
    });

    test("nothing is left at the next start after a crash", async (self) => {
      const doomed = await Dsh.start(self.home);
      await converse(self, doomed);
      script({ text: CANARY, end: "hang" });
      const answered = once(self.model.events, "answered");
      doomed.stream({ ...self.selection, messages: [user(CANARY)] }).catch(() => {});
      await answered;
      const tree = descendants(doomed.child.pid);
      kill([doomed.child, ...tree]);
      await assertGone(tree);

      assert.equal((await self.stream()).reason.kind, "stop");
      assert.deepEqual(filesWithCanary(self.home.dir), []);
      return { exact: false };
    });
  });
}
