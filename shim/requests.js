// `stream` requests: the short form, which sends only what the daemon does not hold yet, and the chunks that come back.
import { MAX_HELD_SESSIONS, NOT_HELD } from './constants.js'
import { DaemonError } from './daemon.js'

/** @import { Daemon } from './daemon.js' */
/** @import { Block, Context, GenerateOptions, Message } from './host.js' */
/** @import { Chunk, StreamParams } from './wire.js' */
/** @typedef {{ id: number, system: string, tools: readonly unknown[], messages: readonly Message[] }} Held */

/** What each daemon holds, by session id, least recently used first. @type {WeakMap<Daemon, Map<string, Held>>} */
const holdings = new WeakMap()

/** @param {Daemon} daemon */
export function heldBy(daemon) {
  if (!holdings.has(daemon)) holdings.set(daemon, new Map())
  return /** @type {Map<string, Held>} */ (holdings.get(daemon))
}

/**
 * The messages, with ranges in place of those that are held. Only object identity says that a message is unchanged:
 * DSH freezes messages, but prunes results under their old id.
 * @param {readonly Message[]} messages @param {readonly Message[]} held
 */
function shorten(messages, held) {
  let same = 0
  while (same < held.length && messages[same] === held[same]) same++
  const later = new Map(held.slice(same).map((message, at) => [message, same + at]))
  /** @type {(Message & { held?: [number, number] })[]} */
  const entries = same ? [{ held: [0, same] }] : []
  for (const message of messages.slice(same)) {
    const at = later.get(message)
    const range = entries.at(-1)?.held
    if (at === undefined) entries.push(message)
    else if (range?.[1] === at) range[1]++
    else entries.push({ held: [at, at + 1] })
  }
  return entries
}

/** Compares JSON values, several times faster than writing them out would. @param {any} a @param {any} b @returns {boolean} */
function equal(a, b) {
  if (a === b || !a || !b || typeof a !== 'object' || Array.isArray(a) !== Array.isArray(b)) return a === b
  const keys = Object.keys(a)
  return typeof b === 'object' && keys.length === Object.keys(b).length && keys.every((key) => equal(a[key], b[key]))
}

/** @param {Block | Message} item @returns {boolean} */
const hasImage = (item) => ('attachment' in item && item.type === 'image' && !item.offloaded) || (Array.isArray(item.content) && item.content.some(hasImage))

/**
 * A copy with the bytes of its images, which only DSH can read.
 * @param {Context} ctx @param {any} item a message or a block @param {AbortSignal} [signal] @returns {Promise<object>}
 */
async function withImages(ctx, item, signal) {
  if (!hasImage(item)) return item
  if (item.content) return { ...item, content: await Promise.all(item.content.map((/** @type {Block} */ block) => withImages(ctx, block, signal))) }
  const image = await ctx.get('attachments')?.readImage(item.attachment, signal)
  return image ? { ...item, data: Buffer.from(image.data.buffer, image.data.byteOffset, image.data.byteLength).toString('base64') } : item
}

/**
 * Sends one request, in the short form if `base` is given.
 * @param {Context} ctx @param {Daemon} daemon @param {GenerateOptions} options @param {Held | undefined} base
 * @param {(chunks: Chunk[]) => void} receive
 */
async function send(ctx, daemon, options, base, receive) {
  const { provider, model, reasoningEffort, maxTokens, temperature, contextWindow, stop, sessionId, purpose, signal } = options
  const { system = '', tools = [] } = options
  const sameTools = base !== undefined && equal(tools, base.tools)
  const entries = shorten(options.messages, base?.messages ?? [])
  const messages = entries.some(hasImage) ? await Promise.all(entries.map((entry) => withImages(ctx, entry, signal))) : entries
  signal?.throwIfAborted()
  const session = sessionId ? ctx.get('sessions')?.get(sessionId) : undefined
  const cwd = (session && ctx.get('workingDirectory')?.get(session)) ?? session?.header?.cwd
  // What is not frozen may change under the same identity.
  const hold = Boolean(sessionId) && !purpose && entries.every((entry) => entry.held || Object.isFrozen(entry))
  /** @type {StreamParams} */
  const params = { provider, model, reasoningEffort, maxTokens, temperature, contextWindow, stop, sessionId, purpose, cwd, messages, hold, base: base?.id }
  if (system !== base?.system) params.system = system
  if (!sameTools) params.tools = tools

  const { id, result } = daemon.request('stream', params, receive)
  if (hold && sessionId) {
    const held = heldBy(daemon)
    held.delete(sessionId)
    held.set(sessionId, { id, system, tools: sameTools ? base.tools : JSON.parse(JSON.stringify(tools)), messages: options.messages.slice() })
    if (held.size > MAX_HELD_SESSIONS) held.delete(/** @type {string} */ (held.keys().next().value))
  }
  return { id, result }
}

/** @param {unknown} error @param {AbortSignal} [signal] @returns {Chunk} */
function failed(error, signal) {
  if (signal?.aborted) return { type: 'finish', reason: { kind: 'aborted', failure: { code: 'ABORTED', message: 'The request was cancelled.' } } }
  const { code, message } = error instanceof DaemonError ? error : new DaemonError('INVALID_REQUEST', `dsh-llmd could not send the request: ${error}`)
  return { type: 'finish', reason: { kind: 'error', failure: { code, message } } }
}

/**
 * The chunks of one request. They always end in a `finish`: DSH takes a stream that just stops for a success.
 * @param {Context} ctx @param {() => Daemon} connect @param {GenerateOptions} options @returns {AsyncGenerator<Chunk>}
 */
export async function* stream(ctx, connect, options) {
  const { signal, sessionId } = options
  /** @type {Chunk[]} */
  let waiting = []
  let wake = () => {}
  let cancel = () => {}
  let over = false
  /** @param {Chunk[]} chunks */
  const receive = (chunks) => {
    for (const chunk of chunks) waiting.push(chunk)
    wake()
  }
  /** @param {boolean} short @returns {Promise<void>} */
  const run = async (short) => {
    const daemon = connect()
    const base = short && sessionId ? heldBy(daemon).get(sessionId) : undefined
    const { id, result } = await send(ctx, daemon, options, base, receive)
    cancel = () => daemon.notify('cancel', { id })
    if (over) cancel()
    await result.catch((error) => (base && error.rpcCode === NOT_HELD ? run(false) : Promise.reject(error)))
  }
  // DSH waits for us after an abort, so the stream ends here and now, not when the daemon has heard.
  const abort = () => {
    cancel()
    receive([failed(undefined, signal)])
  }
  signal?.addEventListener('abort', abort)
  run(true).catch((error) => receive([failed(error, signal)]))
  try {
    for (;;) {
      if (waiting.length === 0) await new Promise((resolve) => (wake = () => resolve(undefined)))
      const chunks = waiting
      waiting = []
      for (const chunk of chunks) {
        over = chunk.type === 'finish'
        yield chunk
        if (over) return
      }
    }
  } finally {
    signal?.removeEventListener('abort', abort)
    if (!over) cancel()
    over = true
  }
}
