// DSH's calls, passed on to the daemon, which is started on the first of them and again after it has died.
import { Daemon } from "./daemon.js";
import { userEnvironment } from "./environment.js";
import { createFallback } from "./limits.js";
import { heldBy, stream } from "./requests.js";

/** @import { Context, GenerateOptions, Selection } from './host.js' */
/** @import { Found, ModelInfo } from './wire.js' */

/**
 * @param {Context} ctx
 * @param {(id: string) => string | undefined} ourRoute The daemon's id for a route, if that is one of ours.
 * @param {() => Record<string, unknown>} config
 * @param {(routes: string[]) => void} onPresent Is told the accounts whose CLI is installed, once there is a picker.
 */
export function createClient(ctx, ourRoute, config, onPresent) {
  /** @param {string} id */
  const daemonRoute = (id) => ourRoute(id) ?? id;
  /** @type {Daemon | undefined} */
  let daemon;
  let closed = false;
  let hasListed = false;
  /** DSH resolves the model up to three times a step. @type {Map<string, ModelInfo>} */
  const resolved = new Map();
  /** The sessions that each abort signal covers. @type {WeakMap<AbortSignal, Set<string>>} */
  const watched = new WeakMap();

  /** The picker lists models once, and again only on this event. */
  const modelsChanged = () => {
    resolved.clear();
    if (hasListed) findPresent();
    try {
      ctx.emit("llm/adapters-updated");
    } catch {
      // A listener's failure is not the daemon's.
    }
  };
  const connect = () => {
    if (daemon && (!daemon.ended || closed)) return daemon;
    daemon = new Daemon(config(), userEnvironment(ctx), modelsChanged);
    // The last one was watching for new CLIs and logins.
    if (hasListed) daemon.notify("watch", {});
    return daemon;
  };
  /** @param {string} method @param {object} [params] */
  const ask = (method, params = {}) => connect().request(method, params).result;
  // Without an answer, every route keeps its card.
  const findPresent = () =>
    void (
      ctx.get("webServer") &&
      ask("present")
        .then(onPresent)
        .catch(() => {})
    );

  /** @param {string} provider @param {ModelInfo} model */
  const remember = (provider, model) => {
    model.provider = provider;
    // An entry without a window may be the stand-in for a model that cannot run yet.
    if (model.context) resolved.set(`${provider} ${model.id}`, model);
    return model;
  };
  /** @param {string} sessionId */
  const turnEnded = (sessionId) => daemon?.notify("turnEnded", { sessionId });

  /** @param {Selection} selection */
  const resolveOurs = ({ provider, model }) =>
    ourRoute(provider) ? ask("resolveModel", { provider: ourRoute(provider), model }) : undefined;

  return {
    ask,
    daemonRoute: ourRoute,
    fallback: createFallback(ctx, () => config().fallback, resolveOurs),
    turnEnded,
    /** @param {string} sessionId */
    sessionEnded: (sessionId) =>
      daemon && heldBy(daemon).delete(sessionId) && daemon.notify("sessionEnded", { sessionId }),
    /** Puts the config in force for the next step. */
    reconfigure() {
      daemon?.notify("configure", { config: config() });
      modelsChanged();
    },
    /** @param {Selection} selection */
    prepare: ({ provider, model }) =>
      connect().notify("prepare", { provider: daemonRoute(provider), model }),
    /**
     * @param {Selection | undefined} conversation @param {string} query @param {AbortSignal} [signal]
     * @returns {Promise<Found | null>}
     */
    async search(conversation, query, signal) {
      signal?.throwIfAborted();
      const provider = conversation && ourRoute(conversation.provider);
      const connected = connect();
      const { id, result } = connected.request("search", {
        provider,
        model: conversation?.model,
        query,
      });
      const cancel = () => connected.notify("cancel", { id });
      signal?.addEventListener("abort", cancel);
      const found = await result.finally(() => signal?.removeEventListener("abort", cancel));
      signal?.throwIfAborted();
      return found;
    },
    close() {
      closed = true;
      daemon?.close();
    },
    /** @param {string} provider */
    async listModels(provider) {
      const connected = connect();
      if (!hasListed) {
        connected.notify("watch", {});
        findPresent();
      }
      hasListed = true;
      /** @type {ModelInfo[]} */
      const models = await connected.request("listModels", {
        provider: daemonRoute(provider),
        // Only the web UI asks again when the list has come.
        atOnce: Boolean(ctx.get("webServer")),
      }).result;
      return models.map((model) => remember(provider, model));
    },
    /** @param {string} provider @param {string} model @param {AbortSignal} [signal] */
    async resolveModel(provider, model, signal) {
      const known = resolved.get(`${provider} ${model}`);
      if (known) return known;
      signal?.throwIfAborted();
      const resolve = () => ask("resolveModel", { provider: daemonRoute(provider), model });
      let abort = () => {};
      const aborted = new Promise((_, reject) =>
        signal?.addEventListener("abort", (abort = () => reject(signal.reason))),
      );
      // DSH does not retry this call, so one death of the daemon is got over here.
      return remember(
        provider,
        await Promise.race([resolve().catch(resolve), aborted]).finally(() =>
          signal?.removeEventListener("abort", abort),
        ),
      );
    },
    /** @param {GenerateOptions} options @param {ModelInfo} model */
    stream(options, model) {
      const { signal, sessionId, purpose } = options;
      // One signal spans a turn, and fires also while DSH runs a tool for which the CLI is still waiting.
      if (signal && sessionId && !purpose) {
        const sessions = watched.get(signal) ?? new Set();
        if (sessions.size === 0)
          signal.addEventListener("abort", () => sessions.forEach(turnEnded), { once: true });
        watched.set(signal, sessions.add(sessionId));
      }
      return stream(ctx, connect, {
        ...options,
        provider: daemonRoute(options.provider),
        imageTarget: model.imageTarget,
      });
    },
  };
}
