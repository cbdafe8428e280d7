// The DSH plugin: registers the routes and passes DSH's calls on to the daemon, which it starts on first use.
// Nothing here may throw at boot or leave a rejection unhandled: either would end DSH.
import { RETRY_POLICY } from './constants.js'
import { Daemon } from './daemon.js'
import { heldBy, stream } from './requests.js'
import { configuredRoutes, registerCards, registerRoutes } from './routes.js'

/** @import { Context, GenerateOptions } from './host.js' */
/** @import { Config } from './routes.js' */
/** @import { ModelInfo } from './wire.js' */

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

/** DSH merges the `.env` of the project that it starts in into its own environment. @param {Context} ctx */
function userEnvironment(ctx) {
  const launch = ctx.get('launchEnvironment')
  return Object.fromEntries(Object.entries(process.env).filter(([key]) => launch?.get(key)?.source !== 'project-env'))
}

/** @param {Context} ctx @param {Config} [config] */
export function apply(ctx, config) {
  const routes = configuredRoutes(config)
  /** @param {string} id */
  const daemonRoute = (id) => routes.find((route) => route.id === id)?.daemonId ?? id
  /** @type {Daemon | undefined} */
  let daemon
  /** @type {() => object | undefined} */
  let savedSettings = () => undefined
  /** DSH resolves the model up to three times a step. @type {Map<string, Promise<ModelInfo>>} */
  const resolved = new Map()
  /** @type {WeakMap<AbortSignal, Set<string>>} */
  const watched = new WeakMap()

  const modelsChanged = () => {
    resolved.clear()
    try {
      for (const { id } of routes) ctx.emit('llm/models-updated', id)
    } catch {
      // A listener's failure is not the daemon's.
    }
  }
  const connect = () => {
    if (!daemon || daemon.ended) daemon = new Daemon({ ...config, ...savedSettings() }, userEnvironment(ctx), modelsChanged)
    return daemon
  }
  /** @param {string} sessionId */
  const turnEnded = (sessionId) => daemon?.notify('turnEnded', { sessionId })

  const adapter = {
    __proto__: hostDefaults,
    /** @param {string} id */
    providerInfo: (id) => ({ id, name: routes.find((route) => route.id === id)?.name ?? id }),
    providerRetryPolicy: () => RETRY_POLICY,
    /** @param {string} provider @returns {Promise<ModelInfo[]>} */
    async listModels(provider) {
      /** @type {ModelInfo[]} */
      const models = await connect().request('listModels', { provider: daemonRoute(provider) }).result
      for (const model of models) resolved.set(`${provider} ${model.id}`, Promise.resolve(Object.assign(model, { provider })))
      return models
    },
    /** @param {string} provider @param {string} model @param {AbortSignal} [signal] @returns {Promise<ModelInfo>} */
    async resolveModel(provider, model, signal) {
      const key = `${provider} ${model}`
      const known = resolved.get(key)
      if (known) return known
      signal?.throwIfAborted()
      const ask = () => connect().request('resolveModel', { provider: daemonRoute(provider), model }).result
      // DSH does not retry this call, so one death of the daemon is got over here.
      const answer = ask().catch(ask).then((entry) => ({ ...entry, provider }))
      let abort = () => {}
      const aborted = new Promise((_, reject) => signal?.addEventListener('abort', (abort = () => reject(signal.reason))))
      /** @type {ModelInfo} */
      const entry = await Promise.race([answer, aborted]).finally(() => signal?.removeEventListener('abort', abort))
      // An entry without a window may be the stand-in for a model that cannot run yet.
      if (entry.context) resolved.set(key, answer)
      return entry
    },
    /** @param {string} provider @param {string} model @param {AbortSignal} [signal] */
    prepareCall: async (provider, model, signal) => ({ model: await adapter.resolveModel(provider, model, signal), stream: adapter.stream }),
    /** @param {GenerateOptions} options */
    stream(options) {
      const { signal, sessionId, purpose } = options
      // One signal spans a turn, and fires also while DSH runs a tool for which the CLI is still waiting.
      if (signal && sessionId && !purpose) {
        const sessions = watched.get(signal) ?? new Set()
        if (sessions.size === 0) signal.addEventListener('abort', () => sessions.forEach(turnEnded), { once: true })
        watched.set(signal, sessions.add(sessionId))
      }
      return stream(ctx, connect, { ...options, provider: daemonRoute(options.provider) })
    },
  }

  try {
    registerRoutes(ctx, routes, adapter)
    savedSettings = registerCards(ctx, routes)
    ctx.on('session/event', (session, event) => event.type === 'turn/end' && turnEnded(session.id))
    ctx.on('session/disposed', ({ id }) => daemon && heldBy(daemon).delete(id) && daemon.notify('sessionEnded', { sessionId: id }))
    ctx.effect(() => () => daemon?.close())
  } catch (error) {
    console.error(`dsh-llmd is off, as it does not work with this version of DSH (${error}). Upgrade dsh-llmd.`)
  }
}
