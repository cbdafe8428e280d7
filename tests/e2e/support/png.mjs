import { randomBytes } from "node:crypto";
import { crc32, deflateSync } from "node:zlib";

const uint32 = (value) => Buffer.from(value.toString(16).padStart(8, "0"), "hex");

function chunk(type, data) {
  const body = Buffer.concat([Buffer.from(type), data]);
  return Buffer.concat([uint32(data.length), body, uint32(crc32(body))]);
}

/** A PNG of noise, which takes three bytes a pixel and compresses badly. */
export function png(width = 8, height = width) {
  const rows = Array.from({ length: height }, () =>
    Buffer.concat([Buffer.of(0), randomBytes(width * 3)]),
  );
  return encode(width, height, deflateSync(Buffer.concat(rows), { level: 0 }));
}

/** A black PNG, which takes next to no bytes however large it is. */
export const blackPng = (width, height) =>
  encode(width, height, deflateSync(Buffer.alloc((width * 3 + 1) * height)));

const encode = (width, height, pixels) =>
  Buffer.concat([
    Buffer.from("89504e470d0a1a0a", "hex"),
    chunk("IHDR", Buffer.concat([uint32(width), uint32(height), Buffer.of(8, 2, 0, 0, 0)])),
    chunk("IDAT", pixels),
    chunk("IEND", Buffer.alloc(0)),
  ]);
