// DSH's `web_search` on a CLI's plan.
//
// DSH names one search provider in its config, DeepSeek's, and has no second choice. That provider calls itself available
// even with no key. So ours is registered for those who name it, and otherwise steps in only after that one has failed
// for want of a key.

/** @import { createClient } from './client.js' */
/** @import { Context, SearchRequest } from './host.js' */

const ID = "llmd";
const NO_KEY = "WEB_PROVIDER_CREDENTIAL_MISSING";

/** @param {Context} ctx @param {() => Promise<ReturnType<typeof createClient>>} load */
export function offerSearch(ctx, load) {
  /** `undefined` if no CLI is to be asked. @param {SearchRequest} request @param {AbortSignal} [signal] */
  async function search({ query, maxResults }, signal) {
    const conversation = ctx.get("agents")?.currentInitiator?.()?.session.requestHeader()?.config;
    const found = await (await load()).search(conversation, query, signal);
    if (!found) return;
    const sources = found.sources.slice(0, maxResults);
    return { ...found, sources, truncated: sources.length < found.sources.length };
  }

  ctx.inject(["web"], (ctx) => {
    const web = ctx.get("web");
    if (!web) return;
    web.registerSearchProvider({
      id: ID,
      // Where no provider is named, a second one that is available would make DSH refuse to choose.
      available: () =>
        (web.config?.searchProvider?.get?.() ?? process.env.DSH_WEB_SEARCH_PROVIDER) === ID,
      async search(request, signal) {
        const found = await search(request, signal);
        if (found) return found;
        throw new Error(
          "This conversation runs on no CLI. Set `webSearch: claude-code` or `webSearch: codex` in the `llmd` config.",
        );
      },
    });

    const usual = web.search;
    web.search = async function (request, signal) {
      try {
        return await usual.call(this, request, signal);
      } catch (error) {
        const hasNoKey = /** @type {{ code?: string }} */ (error)?.code === NO_KEY;
        const found = hasNoKey && (await search(request, signal));
        if (found) return found;
        throw error;
      }
    };
    ctx.effect(() => () => (web.search = usual));
  });
}
