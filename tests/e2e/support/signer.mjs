// The scripted model's signatures: what it has signed, and for which account.

/** The order of an answer's blocks: a signature for each thought, else "text" or "call". Blank text does not count. */
export function layout(blocks) {
  return blocks
    .filter(({ text }) => text === undefined || text.trim() !== "")
    .map(({ signature, text }) => signature ?? (text === undefined ? "call" : "text"))
    .filter((kind, at, kinds) => kind !== "text" || kinds[at - 1] !== "text");
}

export class Signer {
  /** How a signature that cannot be verified is refused: "usual", "other" or "vague". */
  wording = "usual";
  #account = 0;
  #issued = new Map();

  /** A new signature for `reasoning`, which is part of `answer`, a list of blocks. */
  sign(serial, reasoning, answer) {
    const plain = `signed-${serial}`;
    const signature = this.#issued.has(plain) ? `${plain}-${this.#issued.size}` : plain;
    this.#issued.set(signature, { account: this.#account, reasoning, answer });
    return signature;
  }

  /** `{ reasoning, answer }` if the present account was given this signature. */
  verify(signature) {
    const signed = this.#issued.get(signature);
    return signed?.account === this.#account ? signed : undefined;
  }

  changeAccount(wording) {
    this.#account++;
    this.wording = wording;
  }
}
