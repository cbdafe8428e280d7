// The DSH plugin. At boot it only registers the routes: the rest is loaded, and the daemon started, on first use.
// Nothing here may throw at boot or leave a rejection unhandled: either would end DSH.
import { RETRY_POLICY } from './constants.js'
import { configuredRoutes, registerCards, registerRoutes } from './routes.js'

/** @import { createClient } from './client.js' */
/** @import { Context, GenerateOptions } from './host.js' */
/** @import { Config } from './routes.js' */

export const name = 'llmd'
export const inject = ['llm']

/** DSH adds methods to its base class over time, and calls them unguarded. A static import could stop it from booting. */
const HOST_PACKAGE = '@deepseek-ai/dsh-llm'
const hostDefaults = await import(HOST_PACKAGE).then((host) => host.LlmAdapter.prototype).catch(() => ({
  imageRequestPricing: () => undefined,
  providerCredential: () => undefined,
  /** @param {string} _route @param {string} _model @param {{ width: number, height: number, bytes: number }} image */
  imageRequestTarget: (_route, _model, { width, height, bytes }) => ({ width, height, maxBytes: bytes }),
}))

/** @param {Context} ctx @param {Config} [config] */
export function apply(ctx, config) {
  const routes = configuredRoutes(config)
  /** @type {() => object | undefined} */
  let savedSettings = () => undefined
  /** @type {ReturnType<typeof createClient> | undefined} */
  let client
  const load = async () => {
    const { createClient } = await import('./client.js')
    return (client ??= createClient(ctx, routes, () => ({ ...config, ...savedSettings() })))
  }

  const adapter = {
    __proto__: hostDefaults,
    /** @param {string} id */
    providerInfo: (id) => ({ id, name: routes.find((route) => route.id === id)?.name ?? id }),
    providerRetryPolicy: () => RETRY_POLICY,
    /** @param {string} provider */
    listModels: async (provider) => (client ?? (await load())).listModels(provider),
    /** @param {string} provider @param {string} model @param {AbortSignal} [signal] */
    resolveModel: async (provider, model, signal) => (client ?? (await load())).resolveModel(provider, model, signal),
    /** @param {string} provider @param {string} model @param {AbortSignal} [signal] */
    prepareCall: async (provider, model, signal) => ({ model: await adapter.resolveModel(provider, model, signal), stream: adapter.stream }),
    /** @param {GenerateOptions} options */
    async *stream(options) {
      yield* (client ?? (await load())).stream(options)
    },
  }

  try {
    registerRoutes(ctx, routes, adapter)
    savedSettings = registerCards(ctx, routes)
    ctx.on('session/event', (session, event) => event.type === 'turn/end' && client?.turnEnded(session.id))
    ctx.on('session/disposed', ({ id }) => client?.sessionEnded(id))
    ctx.effect(() => () => client?.close())
  } catch (error) {
    console.error(`dsh-llmd is off, as it does not work with this version of DSH (${error}). Upgrade dsh-llmd.`)
  }
}
