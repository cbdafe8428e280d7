// What users are told of their logins and plans: by `/llmd`, and by the two routes that the browser code fetches.
import { nameOf } from "./limits.js";
/** @import { createClient } from './client.js' */
/** @import { Context, Session } from './host.js' */
/** @import { UsageParams } from './wire.js' */
/** @typedef {ReturnType<typeof createClient>} Client */

/** @param {Context} ctx @param {Session} session */
function cacheHits(ctx, session) {
  const totals = ctx.get("sessionProjections")?.stateOf(session, "tokenUsage")?.totals;
  const input =
    totals && totals.uncachedInputTokens + totals.cacheReadTokens + totals.cacheWriteTokens;
  if (!input) return "This conversation has used no tokens yet.";
  const percent = Math.floor((totals.cacheReadTokens / input) * 100);
  return `This conversation: ${percent}% of ${input.toLocaleString("en")} input tokens came from the cache.`;
}

/** @param {{ from: string, to: string }} move */
const describeMove = ({ from, to }) =>
  `${from} reached a limit, so this conversation has moved to ${to}.`;

/** @param {Context} ctx @param {Client} client @param {Session} session */
export async function runCommand(ctx, client, session) {
  try {
    const move = client.fallback.lastMove(session);
    const lines = [
      await client.ask("summary"),
      move && describeMove(move),
      cacheHits(ctx, session),
    ];
    return { kind: "success", text: lines.filter(Boolean).join("\n") };
  } catch (error) {
    return { kind: "error", text: Object(error).message };
  }
}

/** @param {Context} ctx @param {Client} client @param {URLSearchParams} query */
async function usage(ctx, client, query) {
  const { provider = "", model = "", session: id = "", refresh } = Object.fromEntries(query);
  const session = ctx.get("sessions")?.get(id);
  const last = session && client.fallback.lastMove(session);
  const move = last?.to === nameOf({ provider, model }) ? last : undefined;
  const route = client.daemonRoute(provider);
  // A conversation on another provider starts no daemon.
  if (provider && !route && !move && refresh !== "all") return { current: null, accounts: [] };
  const params = /** @type {UsageParams} */ ({ provider: route, model, refresh });
  return { ...(await client.ask("usage", params)), move };
}

/** @param {Context} ctx @param {Client} client @param {Request} request */
export async function respond(ctx, client, request) {
  const { pathname, searchParams } = new URL(request.url);
  const init = { headers: { "cache-control": "no-store" } };
  try {
    const asking = pathname.endsWith("/logins")
      ? client.ask("logins")
      : usage(ctx, client, searchParams);
    return Response.json(await asking, init);
  } catch (error) {
    return Response.json({ error: Object(error).message }, { ...init, status: 503 });
  }
}
