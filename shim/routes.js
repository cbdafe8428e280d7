// Claims our routes in DSH: as an adapter, and as cards under Settings > Models.
import { ROUTES } from './constants.js'

/** @import { Context, Registration } from './host.js' */
/** @typedef {{ id: string, name: string, daemonId: string }} Route */
/** @typedef {Record<string, { enabled?: unknown, providers?: unknown } | undefined>} Config */

const SCHEMA_PACKAGE = '@deepseek-ai/schemastery'
const schema = await import(SCHEMA_PACKAGE).then((module) => module.default, () => undefined)

/**
 * The routes that are switched on. A section with a single route can give it other ids in `providers`.
 * @param {Config} [config]
 */
export function configuredRoutes(config) {
  return ROUTES.filter(({ section }) => config?.[section]?.enabled !== false).flatMap(({ id: daemonId, name, section }) => {
    const given = config?.[section]?.providers
    const renames = Array.isArray(given) && ROUTES.filter((route) => route.section === section).length === 1
    const ids = renames ? given.filter((id) => id && typeof id === 'string' && !ROUTES.some((route) => route.id === id && id !== daemonId)) : []
    return [...new Set(ids.length > 0 ? ids : [daemonId])].map((id) => ({ id, name, daemonId }))
  })
}

/**
 * Registers the entries that are free, and gives up any that another plugin asks for later. DSH would throw in that
 * plugin's `apply`, and so fail to boot.
 * @template Entry
 * @param {Context} ctx @param {'registerAdapter' | 'registerConfigurableProviders'} method
 * @param {Entry[]} free @param {(entry: Entry) => string} routeOf @param {...unknown} rest
 */
function claim(ctx, method, free, routeOf, ...rest) {
  let ours = free
  if (ours.length === 0) return
  const registration = ctx.llm[method](ours, ...rest)
  /** @param {Entry[]} theirs */
  const giveUp = (theirs) => {
    const kept = ours.filter((entry) => !theirs.map(routeOf).includes(routeOf(entry)))
    if (kept.length < ours.length) registration.replace((ours = kept))
    return theirs
  }
  const service = Object.getPrototypeOf(ctx.llm)
  const original = service[method]
  /** @this {unknown} @param {Entry[]} entries @param {unknown[]} others */
  service[method] = function (entries, ...others) {
    /** @type {Registration} */
    const handle = original.call(this, giveUp(entries), ...others)
    const { replace } = handle
    handle.replace = (next) => replace(giveUp(next))
    return handle
  }
  ctx.effect(() => () => {
    ours = []
    service[method] = original
  })
}

/** @param {Context} ctx @param {Route[]} routes @param {object} adapter */
export function registerRoutes(ctx, routes, adapter) {
  const taken = ctx.llm.listProviders().map(({ id }) => id)
  claim(ctx, 'registerAdapter', routes.map(({ id }) => id).filter((id) => !taken.includes(id)), (id) => id, adapter)
}

/**
 * Shows the cards, on hosts that have settings namespaces (before 0.1.7). A card sends users to the `llmd` section of
 * settings.yaml, so that section has to count.
 * @param {Context} ctx @param {Route[]} routes @returns {() => object | undefined} reads that section
 */
export function registerCards(ctx, routes) {
  /** @type {{ get(): object } | undefined} */
  let section
  ctx.inject(['settings'], (ctx) => {
    try {
      section = ctx.get('settings')?.register('llmd', schema.object({}))
      const taken = ctx.llm.listConfigurableProviders().map(({ provider }) => provider)
      const cards = routes.map(({ id, name }) => ({ provider: id, displayName: name, settingsNs: 'llmd', settingsPath: [] }))
      claim(ctx, 'registerConfigurableProviders', cards.filter(({ provider }) => !taken.includes(provider)), ({ provider }) => provider)
    } catch {
      // This host has no such cards, and the routes work without them.
    }
  })
  return () => section?.get()
}
