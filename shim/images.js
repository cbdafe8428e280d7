// The bytes of images, which only DSH can read, fitted to what the model's vendor takes.
import { llm } from "./library.js";

/** @import { Attachment, Attachments, Block, Context, Message } from './host.js' */
/** @import { ImageTarget } from './wire.js' */

/** By how much the sides shrink when no quality makes an image small enough. */
const SHRINK = 0.75;
/** Such an image will never be read again, and must not fail every later turn. */
const LOST = ["ATTACHMENT_NOT_FOUND", "ATTACHMENT_CORRUPT"];

/** The images that we leave out ourselves, where DSH does not offload them. @type {WeakSet<Block>} */
const leftOut = new WeakSet();

/** @param {Block | Message} item @returns {Block[]} */
function imagesIn(item) {
  if ("type" in item && item.type === "image") return [item];
  return Array.isArray(item.content) ? item.content.flatMap(imagesIn) : [];
}

/** @param {Block | Message} item @returns {boolean} */
export const hasImage = (item) =>
  ("type" in item && item.type === "image") ||
  (Array.isArray(item.content) && item.content.some(hasImage));

/** The images that would reach the model, oldest first. @param {readonly Message[]} messages */
export const shownImages = (messages) =>
  messages.flatMap(imagesIn).filter((image) => !image.offloaded && !leftOut.has(image));

/** DSH 0.1.0 cannot. It stores no image past 2,000 pixels or 3.5 MiB. @param {Context} ctx */
export const canFit = (ctx) => ctx.get("attachments")?.readImageRequest !== undefined;

/** From 0.2 on, DSH does this for a turn and for a summary. @param {{ sessionId?: string, purpose?: string }} options */
export const hostOffloads = ({ sessionId, purpose }) =>
  llm?.IMAGE_OFFLOAD_REQUIRED_CODE !== undefined &&
  Boolean(sessionId) &&
  (!purpose || purpose === "compaction");

/** Leaves out the oldest images from now on. Returns whether there were any. @param {readonly Message[]} messages @param {number} count */
export function leaveOut(messages, count) {
  const oldest = shownImages(messages).slice(0, count);
  for (const image of oldest) leftOut.add(image);
  return oldest.length > 0;
}

/**
 * The same bytes for the same image and target, at every step. DSH caches them.
 * @param {Attachments} attachments @param {Attachment} attachment @param {ImageTarget | undefined} target @param {AbortSignal} [signal]
 */
async function read(attachments, attachment, target, signal) {
  if (!target || !attachments.readImageRequest) {
    const { data } = await attachments.readImage(attachment, signal);
    return { data, mediaType: attachment.mediaType };
  }
  for (
    let scale = Math.min(1, target.maxSide / Math.max(attachment.width, attachment.height));
    ;
    scale *= SHRINK
  ) {
    const [width, height] = [attachment.width, attachment.height].map((side) =>
      Math.max(1, Math.round(side * scale)),
    );
    // DSH 0.1.5 takes an area in place of the sides, and for every version `maxBytes` is only an aim.
    const size = { width, height, maxPixels: width * height, maxBytes: target.maxBytes };
    const image = await attachments.readImageRequest(attachment, size, signal);
    const fits =
      image.data.byteLength <= target.maxBytes &&
      Math.max(image.width, image.height) <= target.maxSide;
    if (fits || size.maxPixels === 1) return image;
  }
}

/** Words that name a copy which the model can read again. @param {Context} ctx @param {Attachments} attachments @param {Attachment} attachment */
function stub(ctx, attachments, attachment) {
  if (!llm?.offloadedImageText)
    return "[An image was here. It was left out, as the images did not fit in one request.]";
  /** @param {string} path */
  const asToolsSeeIt = (path) => ctx.get("fs")?.processPathFromHostPath?.(path);
  return llm.offloadedImageText(
    attachment,
    llm.resolveImageAttachmentAccess?.(attachments, asToolsSeeIt, attachment),
  );
}

/**
 * A copy of a message or a block, in which each image has its bytes or has become words.
 * @param {Context} ctx @param {Block | Message} item @param {ImageTarget | undefined} target @param {AbortSignal} [signal]
 * @returns {Promise<object>}
 */
export async function withImages(ctx, item, target, signal) {
  const attachments = ctx.get("attachments");
  if (!attachments || !hasImage(item)) return item;
  if (item.content) {
    const content = await Promise.all(
      item.content.map((block) => withImages(ctx, block, target, signal)),
    );
    return { ...item, content };
  }
  const { attachment, offloaded } = /** @type {Block} */ (item);
  if (!attachment) return item;
  if (offloaded || leftOut.has(/** @type {Block} */ (item)))
    return { type: "text", text: stub(ctx, attachments, attachment) };
  try {
    const { data, mediaType } = await read(attachments, attachment, target, signal);
    const base64 = Buffer.from(data.buffer, data.byteOffset, data.byteLength).toString("base64");
    return { ...item, attachment: { ...attachment, mediaType }, data: base64 };
  } catch (error) {
    // Without `data`, the daemon tells the model that the image is gone.
    if (LOST.includes(Object(error).code)) return item;
    throw error;
  }
}
