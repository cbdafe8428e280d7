import { createHash } from "node:crypto";

/** Choices that depend only on the seed. */
export class Random {
  #seed;
  #draws = 0;

  constructor(seed) {
    this.#seed = seed;
  }

  /** A whole number from `least` to `most`, both included. */
  between(least, most) {
    const digest = createHash("sha256")
      .update(`${this.#seed}/${this.#draws++}`)
      .digest();
    return least + (digest.readUInt32BE() % (most - least + 1));
  }

  oneIn = (cases) => this.between(1, cases) === 1;
  pick = (choices) => choices[this.between(0, choices.length - 1)];
  list = (least, most, make) => Array.from({ length: this.between(least, most) }, make);

  shuffled(values) {
    const left = [...values];
    return values.map(() => left.splice(this.between(0, left.length - 1), 1)[0]);
  }
}
