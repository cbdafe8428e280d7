// The DSH plugin. At boot it only registers the routes: the rest is loaded, and the daemon started, on first use.
// Nothing here may throw at boot or leave a rejection unhandled: either would end DSH.
import { RETRY_POLICY } from "./constants.js";
import { hookLimits, offerStatus } from "./hooks.js";
import { llm, schemas } from "./library.js";
import { claimCards, claimRoutes, configuredRoutes } from "./routes.js";
import { offerSearch } from "./search.js";

/** @import { createClient } from './client.js' */
/** @import { Context, GenerateOptions, Selection, Volatile } from './host.js' */
/** @import { Row } from './routes.js' */
/** @import { ModelInfo } from './wire.js' */

export const name = "llmd";
export const inject = ["llm"];

/**
 * Volatile, so that DSH 0.2 passes an edit on without unloading the plugin, and moves our section of settings.yaml into
 * the row. It takes anything: the daemon checks the keys, and says what is wrong where the user will see it.
 */
export const Config = schemas?.dict(schemas.any()).volatile?.();

/** @param {Context} ctx @param {Row | Volatile<Row>} [row] */
export function apply(ctx, row) {
  /** The `llmd` section of settings.yaml, before DSH 0.2. @type {() => object | undefined} */
  let savedSettings = () => undefined;
  const ofRow = () => (typeof row?.get === "function" ? row.get() : row);
  const config = () => /** @type {Row} */ ({ ...ofRow(), ...savedSettings() });
  let routes = configuredRoutes(config());
  /** @param {string} id */
  const routeOf = (id) => routes.find((route) => route.id === id);

  /** @type {ReturnType<typeof createClient> | undefined} */
  let client;
  /** @type {(present: string[]) => void} */
  let onPresent = () => {};
  const load = async () => {
    const { createClient } = await import("./client.js");
    return (client ??= createClient(
      ctx,
      (id) => routeOf(id)?.daemonId,
      config,
      (present) => onPresent(present),
    ));
  };

  const adapter = {
    // DSH adds methods to its base class over time, and calls them unguarded.
    __proto__: llm?.LlmAdapter.prototype ?? Object.prototype,
    imageRequestPricing: () => undefined,
    /** @param {string} id */
    providerInfo: (id) => ({ id, name: routeOf(id)?.name ?? id }),
    providerRetryPolicy: () => RETRY_POLICY,
    /** @param {string} provider */
    listModels: async (provider) => (client ?? (await load())).listModels(provider),
    /** @param {string} provider @param {string} id @param {AbortSignal} [signal] */
    resolveModel: async (provider, id, signal) =>
      (client ?? (await load())).resolveModel(provider, id, signal),
    /** @param {string} provider @param {string} id @param {AbortSignal} [signal] */
    async prepareCall(provider, id, signal) {
      const model = await adapter.resolveModel(provider, id, signal);
      return {
        model,
        stream: (/** @type {GenerateOptions} */ options) => adapter.stream(options, model),
      };
    },
    /** @param {GenerateOptions} options @param {ModelInfo} [resolved] DSH 0.1.0 has no `prepareCall`. */
    async *stream(options, resolved) {
      const model =
        resolved ?? (await adapter.resolveModel(options.provider, options.model, options.signal));
      yield* (client ?? (await load())).stream(options, model);
    },
  };

  /** Starts the CLI while the user is still typing. @param {() => Selection | undefined} selected */
  const prepare = async (selected) => {
    try {
      const selection = selected();
      if (selection && routeOf(selection.provider)) (client ?? (await load())).prepare(selection);
    } catch {
      // The step itself says what is wrong.
    }
  };

  const register = () => {
    const holdRoutes = claimRoutes(ctx, adapter);
    const holdCards = claimCards(ctx, name);
    onPresent = (present) => holdCards(routes.filter(({ daemonId }) => present.includes(daemonId)));
    const update = () => {
      routes = configuredRoutes(config());
      client?.reconfigure();
      holdRoutes(routes);
      holdCards(routes);
    };
    update();
    ctx.on("loader/volatile-update", update);
    ctx.inject(["settings"], (ctx) =>
      guarded(() => {
        const section = schemas && ctx.get("settings")?.register?.(name, schemas.object({}));
        if (!section) return;
        savedSettings = () => section.get();
        section.watch(update);
        update();
      }),
    );
    ctx.on("session/event", (session, { type, data }) => {
      if (type === "turn/end") client?.turnEnded(session.id);
      if (type !== "model/selection") return;
      client?.fallback.forget(session);
      void prepare(() => data);
    });
    // The web UI makes an agent when a conversation is opened. Elsewhere its first step follows at once.
    ctx.on("agent/created", ({ agent }) => {
      const selected = () =>
        agent.session.requestHeader()?.config ?? ctx.get("agentDefaultModel")?.currentSelection();
      if (ctx.get("webServer") && agent.session.header?.origin !== "subagent")
        void prepare(selected);
    });
    ctx.on("session/disposed", ({ id }) => client?.sessionEnded(id));
    ctx.effect(() => () => client?.close());
  };
  guarded(register);
  guarded(() =>
    hookLimits(
      ctx,
      () => client,
      (id) => routeOf(id) !== undefined,
    ),
  );
  guarded(() => offerStatus(ctx, load));
  guarded(() => offerSearch(ctx, load));
}

/** @param {() => void} action */
function guarded(action) {
  try {
    action();
  } catch (error) {
    console.error(`dsh-llmd does not work with this version of DSH (${error}). Upgrade dsh-llmd.`);
  }
}
