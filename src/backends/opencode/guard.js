// Runs inside OpenCode 2. It keeps sessions off the disk, and switches OpenCode's retries and timers off.
import { Database } from "bun:sqlite";

/** These stay in the user's database, so that OpenCode reads and renews its logins as it always does. */
const SHARED = ["account", "account_state", "control_account", "credential", "migration"];

/** These start with the rows that OpenCode has already read: its caches, and the project that a session refers to. */
const SEEDED = ["kv", "project"];

/**
 * OpenCode has one database for logins and sessions. SQLite looks for a table among a connection's temporary ones
 * first, so an empty twin in memory takes all that this process would write, and hides the user's sessions from it.
 */
function moveToMemory(database) {
  const rows = (sql) => database.prepare(sql).all();
  if (rows("SELECT 1 FROM temp.sqlite_schema WHERE name = 'kv'").length > 0) return;
  const schema = rows(
    "SELECT tbl_name, sql FROM main.sqlite_schema WHERE name NOT LIKE 'sqlite_%' ORDER BY type <> 'table'",
  );
  database.run("PRAGMA temp_store = MEMORY");
  database.transaction(() => {
    for (const { tbl_name: table, sql } of schema) {
      // SQLite has put these first words into one form.
      const twin = sql.replace(/^CREATE (?:UNIQUE |VIRTUAL )?\w+ /, "$&temp.");
      if (!SHARED.includes(table)) database.run(twin);
    }
    for (const table of SEEDED)
      database.run(`INSERT INTO temp.${table} SELECT * FROM main.${table}`);
  })();
}

/** The plugin interface has no handle on the database, so this sees which connection answers a look-up. */
async function findDatabase(ctx) {
  const query = Database.prototype.query;
  let database;
  Database.prototype.query = function (sql) {
    if (sql.includes('from "kv"')) database = this;
    return query.call(this, sql);
  };
  try {
    // A transaction that is under way must end in the tables that it began in.
    do await ctx.storage.get("any");
    while (database.inTransaction);
  } finally {
    Database.prototype.query = query;
  }
  return database;
}

function switchTimersOff(providers) {
  const off = { timeout: false, headerTimeout: false, chunkTimeout: false };
  for (const { provider } of providers.list())
    providers.update(provider.id, (draft) => (draft.settings = { ...draft.settings, ...off }));
}

export default {
  id: "dsh-llmd-guard",
  async setup(ctx) {
    moveToMemory(await findDatabase(ctx));

    await ctx.session.hook("retry", (event) => {
      event.decision = { retry: false };
    });

    // The last change to a provider wins, and the user's config is applied after this plugin has loaded.
    let timersOff;
    await ctx.session.hook("prompt", async () => {
      timersOff ??= ctx.provider.transform(switchTimersOff);
      await timersOff;
    });
  },
};
