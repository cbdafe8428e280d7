// `stream` requests: the short form, which sends only what the daemon does not hold yet, and the chunks that come back.
import { MAX_HELD_SESSIONS, NOT_HELD } from "./constants.js";
import { DaemonError } from "./daemon.js";
import { canFit, hasImage, hostOffloads, leaveOut, shownImages, withImages } from "./images.js";

/** @import { Daemon } from './daemon.js' */
/** @import { Context, GenerateOptions, Message } from './host.js' */
/** @import { Chunk, ImageTarget, StreamParams } from './wire.js' */
/** @typedef {GenerateOptions & { imageTarget?: ImageTarget }} Call */
/** @typedef {{ id: number, system: string, imageTarget?: ImageTarget, tools: readonly unknown[], messages: readonly Message[] }} Held */

/** What each daemon holds, by session id, least recently used first. @type {WeakMap<Daemon, Map<string, Held>>} */
const holdings = new WeakMap();

/** @param {Daemon} daemon */
export function heldBy(daemon) {
  if (!holdings.has(daemon)) holdings.set(daemon, new Map());
  return /** @type {Map<string, Held>} */ (holdings.get(daemon));
}

/**
 * The messages, with ranges in place of those that are held. Only object identity says that a message is unchanged:
 * DSH freezes messages, but prunes results under their old id.
 * @param {readonly Message[]} messages @param {readonly Message[]} held
 */
function shorten(messages, held) {
  let same = 0;
  while (same < held.length && messages[same] === held[same]) same++;
  const later = new Map(held.slice(same).map((message, at) => [message, same + at]));
  /** @type {(Message & { held?: [number, number] })[]} */
  const entries = same ? [{ held: [0, same] }] : [];
  for (const message of messages.slice(same)) {
    const at = later.get(message);
    const range = entries.at(-1)?.held;
    if (at === undefined) entries.push(message);
    else if (range?.[1] === at) range[1]++;
    else entries.push({ held: [at, at + 1] });
  }
  return entries;
}

/** Compares JSON values, several times faster than writing them out would. @param {any} a @param {any} b @returns {boolean} */
function equal(a, b) {
  if (a === b || !a || !b || typeof a !== "object" || Array.isArray(a) !== Array.isArray(b))
    return a === b;
  const keys = Object.keys(a);
  return (
    typeof b === "object" &&
    keys.length === Object.keys(b).length &&
    keys.every((key) => equal(a[key], b[key]))
  );
}

/**
 * Sends one request, in the short form if `base` is given.
 * @param {Context} ctx @param {Daemon} daemon @param {Call} options @param {Held | undefined} base
 * @param {(chunks: Chunk[]) => void} receive
 */
async function send(ctx, daemon, options, base, receive) {
  const {
    provider,
    model,
    reasoningEffort,
    maxTokens,
    temperature,
    stop,
    sessionId,
    purpose,
    signal,
    imageTarget,
  } = options;
  const { system = "", tools = [] } = options;
  const sameTools = base !== undefined && equal(tools, base.tools);
  const entries = shorten(options.messages, base?.messages ?? []);
  const messages = entries.some(hasImage)
    ? await Promise.all(entries.map((entry) => withImages(ctx, entry, imageTarget, signal)))
    : entries;
  signal?.throwIfAborted();
  const session = sessionId ? ctx.get("sessions")?.get(sessionId) : undefined;
  const cwd = (session && ctx.get("workingDirectory")?.get(session)) ?? session?.header?.cwd;
  // What is not frozen may change under the same identity.
  const hold =
    Boolean(sessionId) &&
    !purpose &&
    entries.every((entry) => entry.held || Object.isFrozen(entry));
  /** @type {StreamParams} */
  const params = {
    provider,
    model,
    reasoningEffort,
    maxTokens,
    temperature,
    stop,
    sessionId,
    purpose,
    cwd,
    messages,
    hold,
    base: base?.id,
  };
  if (imageTarget && canFit(ctx)) params.fittedImages = true;
  if (system !== base?.system) params.system = system;
  if (!sameTools) params.tools = tools;

  const { id, result } = daemon.request("stream", params, receive);
  if (hold && sessionId) {
    const held = heldBy(daemon);
    held.delete(sessionId);
    held.set(sessionId, {
      id,
      system,
      imageTarget,
      tools: sameTools ? base.tools : JSON.parse(JSON.stringify(tools)),
      messages: options.messages.slice(),
    });
    if (held.size > MAX_HELD_SESSIONS)
      held.delete(/** @type {string} */ (held.keys().next().value));
  }
  return { id, result };
}

/** @param {unknown} error @param {Call} options @returns {Chunk} */
function failed(error, { signal, messages }) {
  if (signal?.aborted)
    return {
      type: "finish",
      reason: {
        kind: "aborted",
        failure: { code: "ABORTED", message: "The request was cancelled." },
      },
    };
  const { code, message } =
    error instanceof DaemonError
      ? error
      : new DaemonError("INVALID_REQUEST", `dsh-llmd could not send the request: ${error}`);
  const offloadImages =
    code === "REQUEST_TOO_LARGE" ? Math.ceil(shownImages(messages).length / 2) : 0;
  if (offloadImages > 0)
    return {
      type: "finish",
      reason: {
        kind: "error",
        failure: { code: "IMAGE_OFFLOAD_REQUIRED", message, offloadImages },
      },
    };
  return { type: "finish", reason: { kind: "error", failure: { code, message } } };
}

/**
 * The chunks of one request. They always end in a `finish`: DSH takes a stream that just stops for a success.
 * @param {Context} ctx @param {() => Daemon} connect @param {Call} options @returns {AsyncGenerator<Chunk>}
 */
export async function* stream(ctx, connect, options) {
  const { signal, sessionId } = options;
  /** @type {Chunk[]} */
  let waiting = [];
  let wake = () => {};
  let cancel = () => {};
  let started = false;
  let over = false;
  /** @param {Chunk[]} chunks */
  const receive = (chunks) => {
    for (const chunk of chunks) waiting.push(chunk);
    wake();
  };
  /** @param {boolean} short @returns {Promise<void>} */
  const run = async (short) => {
    const daemon = connect();
    const held = short && sessionId ? heldBy(daemon).get(sessionId) : undefined;
    // Another model's images have other sizes.
    const base = equal(held?.imageTarget, options.imageTarget) ? held : undefined;
    const { id, result } = await send(ctx, daemon, options, base, receive);
    cancel = () => daemon.notify("cancel", { id });
    if (over) cancel();
    await result.catch((error) =>
      base && error.rpcCode === NOT_HELD ? run(false) : Promise.reject(error),
    );
  };
  /** @param {boolean} short */
  const start = (short) => void run(short).catch((error) => receive([failed(error, options)]));
  /** Where DSH would end the turn, and every later one, we leave the images out ourselves. @param {Chunk} chunk */
  const makesRoom = (chunk) => {
    const count =
      chunk.type === "finish" &&
      chunk.reason.kind === "error" &&
      chunk.reason.failure.offloadImages;
    return count && !started && !hostOffloads(options) && leaveOut(options.messages, count);
  };
  // DSH waits for us after an abort, so the stream ends here and now, not when the daemon has heard.
  const abort = () => {
    cancel();
    receive([failed(undefined, options)]);
  };
  signal?.addEventListener("abort", abort);
  start(true);
  try {
    for (;;) {
      if (waiting.length === 0) await new Promise((resolve) => (wake = () => resolve(undefined)));
      const chunks = waiting;
      waiting = [];
      for (const chunk of chunks) {
        if (makesRoom(chunk)) {
          start(false);
          continue;
        }
        started = true;
        over = chunk.type === "finish";
        yield chunk;
        if (over) return;
      }
    }
  } finally {
    signal?.removeEventListener("abort", abort);
    if (!over) cancel();
    over = true;
  }
}
