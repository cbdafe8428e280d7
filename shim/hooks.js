// Where limits and usage hook into DSH. This is loaded at boot, and what it calls only when that is needed.
/** @import { createClient } from './client.js' */
/** @import { Context } from './host.js' */
/** @typedef {ReturnType<typeof createClient>} Client */

/** A shorter wait is not worth a line. */
const NOTABLE_MS = 10_000;

/**
 * The web UI shows a wait by itself, and a move in our meter. Elsewhere both get a line on stderr.
 * @param {Context} ctx @param {() => Client | undefined} loaded @param {(route: string) => boolean} isOurs
 */
export function hookLimits(ctx, loaded, isOurs) {
  /** @param {string} text */
  const tell = (text) =>
    void (ctx.get("webServer") ?? console.error(`dsh-llmd: ${text.replace(/\p{Cc}/gu, " ")}`));

  // DSH's retries, its compaction and other plugins come first.
  ctx.on("agent/request-error", async (failed, next) => {
    const decided = await next();
    const fallback = loaded()?.fallback;
    if (decided || !(await fallback?.moves(failed).catch(() => false))) return decided;
    const move = fallback?.lastMove(failed.agent.session);
    tell(move ? `${move.from} reached a limit. Trying ${move.to}.` : "No fallback works.");
    return { kind: "retry" };
  });
  ctx.on(
    "agent/request",
    async ({ agent, turn }, next) => {
      const proposed = await next();
      return loaded()?.fallback.configOf(agent.session, turn) ?? proposed;
    },
    { prepend: true },
  );
  ctx.on("session/event", (_, { type, data }) => {
    if (type !== "llm/retry" || !isOurs(data.provider) || data.delayMs < NOTABLE_MS) return;
    tell(`Waiting ${Math.round(data.delayMs / 1000)} s. ${data.failure.message}`);
  });
}

/** @param {Context} ctx @param {() => Promise<Client>} load */
export function offerStatus(ctx, load) {
  const status = () => import("./status.js");
  ctx.inject(["commands"], (ctx) =>
    ctx.get("commands")?.register({
      name: "llmd",
      description: "Show the CLIs' logins, plan usage and cache hits",
      handler: async ({ agent }) => (await status()).runCommand(ctx, await load(), agent.session),
    }),
  );
  // DSH lets only the user's own browser through to these.
  ctx.inject(["connection"], (ctx) => {
    for (const name of ["usage", "logins"]) {
      ctx.get("connection")?.fetch?.register({
        path: `/api/llmd/${name}`,
        methods: ["GET"],
        requestBody: "buffered",
        fetch: async (request) => (await status()).respond(ctx, await load(), request),
      });
    }
  });
}
