// Images as large and as many as DSH lets through, which is more than the vendors take.
import assert from "node:assert/strict";
import { join } from "node:path";
import { text, user } from "../support/dsh.mjs";
import { write } from "../support/home.mjs";
import { blackPng, png } from "../support/png.mjs";

/** A fitted image has other bytes than DSH's, so these tests look at what arrived themselves. */
const FITTED = { exact: false };
const TOO_LARGE = {
  error: {
    status: 413,
    body: {
      type: "error",
      error: { type: "request_too_large", message: "Request exceeds the maximum size" },
    },
  },
};

export const imagesIn = ({ items }) => items.flatMap(({ image }) => image ?? []);

/** Puts these files in the project, and returns the calls that read them. */
export const reading = (home, files) =>
  files.map((bytes, at) => ({
    name: "read_image",
    args: { file_path: write(join(home.project, `picture-${at}.png`), bytes) },
  }));

export function images(stage) {
  const { backend, script, test } = stage;

  test("a request with too many bytes is not a full context window", async () => {
    script(TOO_LARGE);
    assert.equal((await stage.stream()).reason.failure?.code, "REQUEST_TOO_LARGE");
  });

  if (!backend.images) return;

  test("a 4 MB image, a wide one and a tall one are fitted alike at every step, with no rebuild", async () => {
    const calls = reading(stage.home, [png(1175), blackPng(2560, 1440), blackPng(400, 8100)]);
    script(
      { calls },
      { text: "Four pictures." },
      { text: "Still four." },
      { text: "The same four." },
    );
    const chat = await stage.chat();
    assert.equal(
      (await chat.say([text("Look."), await stage.dsh.image(png(1175))])).text,
      "Four pictures.",
    );
    assert.equal((await chat.say("And now?")).text, "Still four.");
    await chat.planMode();
    assert.equal((await chat.say("And after a rebuild?")).text, "The same four.");
    if (backend.warm === "always")
      assert.deepEqual(stage.plans(), ["New", "warm", "warm", "SystemChanged"]);
    const [first, ...later] = stage.views.slice(1).map(imagesIn);
    assert.equal(first.length, 4);
    assert.ok(
      later.every((again) => again.join() === first.join()),
      "an image changed between steps",
    );
    return FITTED;
  });

  test("twelve results of 2 MB and eight of 3.4 MiB fit in one request", async () => {
    const small = png(820);
    const large = png(1090);
    script(
      { calls: reading(stage.home, [...Array(12).fill(small), ...Array(8).fill(large)]) },
      { text: "Twenty pictures." },
    );
    assert.equal((await (await stage.chat()).say("Look at them all.")).text, "Twenty pictures.");
    assert.deepEqual([imagesIn(stage.views[1]).length, stage.failures()], [20, []]);
    return FITTED;
  });

  test("when a server refuses the bytes, DSH offloads old images and the model is told where they are", async () => {
    const shown = [png(), png(), png(), png()];
    script({ calls: reading(stage.home, shown) }, { text: "Four." }, TOO_LARGE, {
      text: "Two are left.",
    });
    const chat = await stage.chat();
    await chat.say("Look at them.");
    assert.equal((await chat.say("Once more.")).text, "Two are left.");
    assert.deepEqual(
      imagesIn(stage.views.at(-1)),
      shown.slice(2).map((bytes) => bytes.toString("base64")),
    );
    assert.equal(
      JSON.stringify(stage.views.at(-1).items).match(/image omitted.*?Normalized copy/g).length,
      2,
    );
    return FITTED;
  });

  test("a request that DSH cannot offload for loses its oldest images rather than fail", async () => {
    const old = png();
    const recent = png();
    script(TOO_LARGE, { text: "One is left." });
    const content = [
      text("Two pictures."),
      await stage.dsh.image(old),
      await stage.dsh.image(recent),
    ];
    assert.equal(
      (await stage.stream({ sessionId: undefined, messages: [user(content)] })).text,
      "One is left.",
    );
    assert.deepEqual(imagesIn(stage.views[1]), [recent.toString("base64")]);
    return FITTED;
  });
}
