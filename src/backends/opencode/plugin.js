// Runs inside OpenCode 2. It shows the model the system prompt and the tools in a session's metadata, and nothing else.

/** OpenCode drops a tool that no plugin has registered, but lets a hook rename and describe a registered one. */
const SLOTS = 256;

/** Past this much base64 in one request, OpenCode replaces the oldest images by a note. No setting changes that. */
const IMAGE_BYTES = 25 << 20;

/** The images in a part of a message, each as its data URL and a way to replace it by a JPEG. */
function imagesIn(part) {
  if (part.type === "media" && part.media.source.type === "base64") {
    const replace = (data) =>
      (part.media = new part.media.constructor({
        source: { type: "base64", data, mediaType: "image/jpeg" },
      }));
    return [{ url: `data:${part.media.mediaType};base64,${part.media.source.data}`, replace }];
  }
  const files =
    part.type === "tool-result" && part.result.type === "content"
      ? part.result.value.filter(({ type }) => type === "file")
      : [];
  return files.map((file) => ({
    url: file.uri,
    replace: (data) =>
      Object.assign(file, { mime: "image/jpeg", uri: `data:image/jpeg;base64,${data}` }),
  }));
}

async function compress(url, limit) {
  const bytes = Buffer.from(url.slice(url.indexOf(",") + 1), "base64");
  for (
    let { width } = await new Bun.Image(bytes).metadata();
    width >= 1;
    width = Math.floor(width * 0.75)
  ) {
    const data = await new Bun.Image(bytes).resize(width).jpeg({ quality: 80 }).toBase64();
    if (data.length <= limit) return data;
  }
  throw new Error("no size is small enough");
}

const fit = (images) => images.reduce((sum, { url }) => sum + url.length, 0) <= IMAGE_BYTES;

async function fitImages(images) {
  // An image's share changes only when their number doubles, so that prompt caches hit in between.
  const share =
    IMAGE_BYTES / 2 ** Math.ceil(Math.log2(images.length)) - "data:image/jpeg;base64,".length;
  try {
    for (const { url, replace } of images)
      if (url.length > share) replace(await compress(url, share));
  } catch (cause) {
    throw new Error(
      "The images are past its limit of 25 MiB and cannot be compressed. Compact the conversation, or send fewer.",
      { cause },
    );
  }
}

/** By session id, the messages of a conversation's last step. The daemon imports them again if they are gone. */
const held = new Map();
const HOLD_MS = 15 * 60_000;

function takeHeld(session) {
  const entry = held.get(session);
  clearTimeout(entry?.expiry);
  held.delete(session);
  return entry;
}

function hold(session, mark, messages) {
  takeHeld(session);
  const expiry = setTimeout(() => held.delete(session), HOLD_MS).unref();
  held.set(session, { mark, messages, expiry });
}

/** OpenCode sleeps this long before it passes on each piece of text, and has no setting for it. */
const BATCH_MS = 100;

function shortenBatches() {
  const { setTimeout } = globalThis;
  const shortened = (action, delay, ...rest) =>
    setTimeout(action, delay === BATCH_MS ? 2 : delay, ...rest);
  globalThis.setTimeout = Object.assign(shortened, setTimeout);
}

export default {
  id: "dsh-llmd",
  async setup(ctx) {
    shortenBatches();
    await ctx.tool.transform((tools) => {
      for (let slot = 0; slot < SLOTS; slot++) {
        const execute = async () => ({ content: "The host runs this call." });
        tools.add({
          name: `dsh_slot_${String(slot).padStart(3, "0")}`,
          description: "Unused.",
          input: { type: "object" },
          options: { codemode: false },
          execute,
        });
      }
    });

    await ctx.session.hook("context", async (event) => {
      const host = (await ctx.session.get({ sessionID: event.sessionID })).metadata?.dsh;
      if (!host) return;
      // A message that was not imported is the answer, or OpenCode's own request to go on.
      if (event.messages.some(({ id }) => id && !id.startsWith("msg_dsh")))
        throw new Error("dsh-llmd: the step is over");

      event.system = host.system ? [{ type: "text", text: host.system }] : [];
      const slots = Object.entries(event.tools).flatMap(([name, tool]) =>
        name.startsWith("dsh_slot_") ? [tool] : [],
      );
      if (slots.length < host.tools.length)
        throw new Error("dsh-llmd: this version of OpenCode does not offer plugin tools");
      event.tools = Object.fromEntries(
        host.tools.map(({ name, ...about }, at) => [name, Object.assign(slots[at], about)]),
      );
      Object.assign(event.options, host.options);

      // Imported as errors, these would reach the model wrapped in JSON.
      const failed = new Set(host.failed);
      for (const part of event.messages.flatMap(({ content }) => content)) {
        if (part.type === "tool-result" && part.result.type === "text" && failed.has(part.id))
          part.result.type = "error";
      }

      if (host.after) {
        const earlier = takeHeld(event.sessionID);
        if (earlier?.mark !== host.after) throw new Error("dsh-llmd: the history is not held");
        event.messages = earlier.messages.concat(event.messages);
      }
      const images = event.messages.flatMap(({ content }) => content).flatMap(imagesIn);
      // Compressed images are not held: the next step has to start from the originals.
      if (!fit(images)) await fitImages(images);
      else if (host.hold) hold(event.sessionID, host.hold, event.messages);
    });
  },
};
