// Moves a turn to the models in `fallback` once one of our routes has reached a limit that DSH does not wait for.
/** @import { Agent, CallConfig, Context, FailedRequest, Selection } from './host.js' */
/** @import { ModelInfo } from './wire.js' */

/**
 * @typedef {object} Detour One step's way through the entries.
 * @property {number} turn
 * @property {number} step
 * @property {CallConfig} origin
 * @property {CallConfig} current
 * @property {Selection[]} left
 */

const LIMITS = ["QUOTA", "RATE_LIMIT"];

/** @param {Selection} selection */
export const nameOf = ({ provider, model }) => `${provider}/${model}`;

/** The daemon has checked their form. @param {unknown} entries @returns {Selection[]} */
function selectionsIn(entries) {
  return (Array.isArray(entries) ? entries : []).map((entry) => {
    const [provider, ...model] = `${entry}`.trim().split("/");
    return { provider, model: model.join("/") };
  });
}

/**
 * @param {Context} ctx
 * @param {() => unknown} entries The config's `fallback`.
 * @param {(selection: Selection) => Promise<ModelInfo> | undefined} resolveOurs
 */
export function createFallback(ctx, entries, resolveOurs) {
  /** @type {WeakMap<Agent['session'], Detour>} */
  const detours = new WeakMap();
  /** By section, the account at whose limit a conversation has moved. @type {WeakMap<Agent['session'], Map<string, string>>} */
  const limited = new WeakMap();

  /**
   * The request on this entry, unless it cannot run or would get round a limit on another account of the same CLI.
   * @param {Selection} entry @param {CallConfig} origin @param {Map<string, string>} accounts
   * @returns {Promise<CallConfig | undefined>}
   */
  async function configFor(entry, origin, accounts) {
    try {
      const runsOn = (await resolveOurs(entry))?.runsOn;
      if (runsOn && (accounts.get(runsOn.section) ?? runsOn.account) !== runsOn.account) return;
      const { reasoning } = await ctx.llm.resolveModelInfo(entry.provider, entry.model);
      const { reasoningEffort, ...rest } = origin;
      const hasEffort = reasoning?.efforts.some(({ id }) => id === reasoningEffort);
      return { ...rest, ...entry, ...(hasEffort && { reasoningEffort }) };
    } catch {
      return;
    }
  }

  return {
    /** Whether the step is to be tried again, on another model. @param {FailedRequest} failed */
    async moves({ agent: { session }, turn, step, failure, signal }) {
      const config = session.requestHeader()?.config;
      if (!config || signal.aborted) return false;
      const accounts = limited.get(session) ?? new Map();
      const runsOn = LIMITS.includes(failure.code) && (await resolveOurs(config))?.runsOn;
      if (runsOn) limited.set(session, accounts.set(runsOn.section, runsOn.account));

      let detour = detours.get(session);
      if (detour?.turn !== turn || detour.step !== step) {
        if (!runsOn) return false;
        const left = selectionsIn(entries()).filter((entry) => nameOf(entry) !== nameOf(config));
        detour = { turn, step, origin: config, current: config, left };
        detours.set(session, detour);
      }
      for (let entry; (entry = detour.left.shift());) {
        const next = await configFor(entry, detour.origin, accounts);
        if (!next) continue;
        detour.current = next;
        return true;
      }
      // With none that works, the turn ends on the user's own model, and with its limit.
      const hasMoved = detour.current !== detour.origin;
      detour.current = detour.origin;
      return hasMoved;
    },

    /** What a request runs on, if its turn has met a limit. @param {Agent['session']} session @param {number} turn */
    configOf(session, turn) {
      const detour = detours.get(session);
      return detour?.turn === turn ? detour.current : undefined;
    },

    /** The conversation's last move, unless the user has picked a model since. @param {Agent['session']} session */
    lastMove(session) {
      const detour = detours.get(session);
      if (!detour || detour.current === detour.origin) return;
      return { from: nameOf(detour.origin), to: nameOf(detour.current) };
    },

    /** @param {Agent['session']} session */
    forget(session) {
      detours.delete(session);
      limited.delete(session);
    },
  };
}
