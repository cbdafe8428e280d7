// DSH's calls, passed on to the daemon, which is started on the first of them and again after it has died.
import { Daemon } from './daemon.js'
import { heldBy, stream } from './requests.js'

/** @import { Context, GenerateOptions } from './host.js' */
/** @import { Route } from './routes.js' */
/** @import { ModelInfo } from './wire.js' */

/** DSH merges the `.env` of the project that it starts in into its own environment. @param {Context} ctx */
function userEnvironment(ctx) {
  const launch = ctx.get('launchEnvironment')
  return Object.fromEntries(Object.entries(process.env).filter(([key]) => launch?.get(key)?.source !== 'project-env'))
}

/** @param {Context} ctx @param {Route[]} routes @param {() => object} config */
export function createClient(ctx, routes, config) {
  /** @type {Daemon | undefined} */
  let daemon
  let closed = false
  /** DSH resolves the model up to three times a step. @type {Map<string, ModelInfo>} */
  const resolved = new Map()
  /** The sessions that each abort signal covers. @type {WeakMap<AbortSignal, Set<string>>} */
  const watched = new WeakMap()

  /** @param {string} id */
  const daemonRoute = (id) => routes.find((route) => route.id === id)?.daemonId ?? id
  const modelsChanged = () => {
    resolved.clear()
    try {
      for (const { id } of routes) ctx.emit('llm/models-updated', id)
    } catch {
      // A listener's failure is not the daemon's.
    }
  }
  const connect = () => {
    if (!daemon || (daemon.ended && !closed)) daemon = new Daemon(config(), userEnvironment(ctx), modelsChanged)
    return daemon
  }
  /** @param {string} provider @param {ModelInfo} model */
  const remember = (provider, model) => {
    model.provider = provider
    // An entry without a window may be the stand-in for a model that cannot run yet.
    if (model.context) resolved.set(`${provider} ${model.id}`, model)
    return model
  }
  /** @param {string} sessionId */
  const turnEnded = (sessionId) => daemon?.notify('turnEnded', { sessionId })

  return {
    turnEnded,
    /** @param {string} sessionId */
    sessionEnded: (sessionId) => daemon && heldBy(daemon).delete(sessionId) && daemon.notify('sessionEnded', { sessionId }),
    close() {
      closed = true
      daemon?.close()
    },
    /** @param {string} provider */
    async listModels(provider) {
      /** @type {ModelInfo[]} */
      const models = await connect().request('listModels', { provider: daemonRoute(provider) }).result
      return models.map((model) => remember(provider, model))
    },
    /** @param {string} provider @param {string} model @param {AbortSignal} [signal] */
    async resolveModel(provider, model, signal) {
      const known = resolved.get(`${provider} ${model}`)
      if (known) return known
      signal?.throwIfAborted()
      const ask = () => connect().request('resolveModel', { provider: daemonRoute(provider), model }).result
      let abort = () => {}
      const aborted = new Promise((_, reject) => signal?.addEventListener('abort', (abort = () => reject(signal.reason))))
      // DSH does not retry this call, so one death of the daemon is got over here.
      return remember(provider, await Promise.race([ask().catch(ask), aborted]).finally(() => signal?.removeEventListener('abort', abort)))
    },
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
}
