// Claims our routes in DSH: as an adapter, and as cards under Settings > Models.
import { ROUTES } from "./constants.js";

/** @import { Context, Registration } from './host.js' */
/** @typedef {{ id: string, name: string, daemonId: string }} Route */
/** @typedef {Record<string, { enabled?: unknown, providers?: unknown, accounts?: unknown } | undefined>} Row */

/** @typedef {typeof ROUTES[number]} Known */

/** A section with a single route can give it other ids in `providers`. @param {Known} route @param {unknown} given */
function idsOf({ id: own, section }, given) {
  const isAlone = ROUTES.filter((route) => route.section === section).length === 1;
  /** @param {unknown} id */
  const isFree = (id) =>
    id && typeof id === "string" && !ROUTES.some((route) => route.id === id && id !== own);
  const ids = isAlone && Array.isArray(given) ? given.filter(isFree) : [];
  return ids.length > 0 ? ids : [own];
}

/** The routes that are switched on, each followed by those of its section's `accounts`. @param {Row} [config] @returns {Route[]} */
export function configuredRoutes(config) {
  const routes = ROUTES.flatMap((route) => {
    const { enabled, providers, accounts } = config?.[route.section] ?? {};
    if (enabled === false) return [];
    const usual = idsOf(route, providers).map((id) => ({
      id,
      name: route.name,
      daemonId: route.id,
    }));
    const names = typeof accounts === "object" ? Object.keys(accounts ?? {}) : [];
    const named = names.map((name) => {
      const id = `${route.id}-${name}`;
      return { id, name: `${route.name} (${name})`, daemonId: id };
    });
    return [...usual, ...named.filter(({ id }) => !ROUTES.some((known) => known.id === id))];
  });
  return routes.filter(({ id }, at) => routes.findIndex((route) => route.id === id) === at);
}

/**
 * Returns a function that registers those of the given entries that are free, in place of the last ones. Any that
 * another plugin asks for later is given up: DSH would throw in that plugin's `apply`.
 * @template Entry
 * @param {Context} ctx @param {'registerAdapter' | 'registerConfigurableProviders'} method
 * @param {() => string[]} registered @param {(entry: Entry) => string} routeOf @param {...unknown} rest
 * @returns {(wanted: Entry[]) => void}
 */
function claim(ctx, method, registered, routeOf, ...rest) {
  const service = Object.getPrototypeOf(ctx.llm);
  const original = service[method];
  /** @type {Entry[]} */
  let ours = [];
  /** @type {Registration | undefined} */
  let registration;
  /** @param {Entry[]} entries */
  const hold = (entries) => {
    if (
      entries.length === ours.length &&
      entries.every((entry, at) => routeOf(entry) === routeOf(ours[at]))
    )
      return;
    ours = entries;
    if (registration) registration.replace(entries);
    else registration = original.call(ctx.llm, entries, ...rest);
  };
  /** @param {Entry[]} theirs */
  const giveUp = (theirs) => {
    hold(ours.filter((entry) => !theirs.map(routeOf).includes(routeOf(entry))));
    return theirs;
  };
  /** @this {unknown} @param {Entry[]} entries @param {unknown[]} others */
  service[method] = function (entries, ...others) {
    /** @type {Registration} */
    const handle = original.call(this, giveUp(entries), ...others);
    const { replace } = handle;
    handle.replace = (next) => replace(giveUp(next));
    return handle;
  };
  ctx.effect(() => () => {
    ours = [];
    service[method] = original;
  });
  return (wanted) => {
    const taken = registered().filter((id) => !ours.map(routeOf).includes(id));
    hold(wanted.filter((entry) => !taken.includes(routeOf(entry))));
  };
}

/** @param {Context} ctx @param {object} adapter @returns {(routes: Route[]) => void} */
export function claimRoutes(ctx, adapter) {
  const registered = () => ctx.llm.listProviders().map(({ id }) => id);
  const hold = claim(ctx, "registerAdapter", registered, (/** @type {string} */ id) => id, adapter);
  return (routes) => hold(routes.map(({ id }) => id));
}

/**
 * The cards under Settings > Models. `settingsNs` is our row's id, and before DSH 0.2 our section of settings.yaml.
 * @param {Context} ctx @param {string} settingsNs @returns {(routes: Route[]) => void}
 */
export function claimCards(ctx, settingsNs) {
  const registered = () => ctx.llm.listConfigurableProviders().map(({ provider }) => provider);
  const hold = claim(
    ctx,
    "registerConfigurableProviders",
    registered,
    (/** @type {{ provider: string }} */ card) => card.provider,
  );
  return (routes) =>
    hold(
      routes.map(({ id, name }) => ({
        provider: id,
        displayName: name,
        settingsNs,
        settingsPath: [],
      })),
    );
}
