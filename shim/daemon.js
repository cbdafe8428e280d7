// The daemon's process, and JSON-RPC over its stdio.
import { spawn } from "node:child_process";
import { binary } from "./binary.js";
import { MAX_LINE_BYTES, PROTOCOL_VERSION } from "./constants.js";

/** @import { Socket } from 'node:net' */
/** @import { Chunk, Code, InitializeParams } from './wire.js' */
/** @typedef {{ resolve(result: any): void, reject(error: DaemonError): void, chunks?(chunks: Chunk[]): void }} Pending */

export class DaemonError extends Error {
  /** @param {Code} code @param {string} message @param {number} [rpcCode] */
  constructor(code, message, rpcCode) {
    super(message);
    this.code = code;
    this.rpcCode = rpcCode;
  }
}

/** One run of the daemon. Once it has ended, every call fails and the caller starts another. */
export class Daemon {
  /** @type {DaemonError | undefined} */
  ended;
  /** @type {Map<number, Pending>} */
  #pending = new Map();
  #lastId = 0;
  #partial = "";
  #closing = false;
  #child;

  /** @param {unknown} config @param {NodeJS.ProcessEnv} env @param {() => void} modelsChanged */
  constructor(config, env, modelsChanged) {
    const path = binary();
    this.modelsChanged = modelsChanged;
    // In a process group of its own, it gets no Ctrl-C that DSH may survive. It exits when its stdin closes.
    const detached = process.platform !== "win32";
    const child = (this.#child = spawn(path, ["--stdio"], {
      env,
      detached,
      stdio: ["pipe", "pipe", "ignore"],
      windowsHide: true,
    }));
    child.on("error", (error) => {
      this.#end(
        new DaemonError(
          "CLI_NOT_FOUND",
          `dsh-llmd did not start: ${error.message}. Run \`dsh-llmd install\` again, and check DSH_LLMD_BIN.`,
        ),
      );
    });
    child.on("close", (code, signal) => {
      this.#end(
        new DaemonError(
          "TRANSPORT",
          `dsh-llmd ended (${signal ?? `exit code ${code}`}). It starts again with the next request.`,
        ),
      );
    });
    // A broken pipe is followed by `close`. Out of file descriptors, a child has no pipes at all.
    child.stdin?.on("error", () => {});
    child.stdout?.on("error", () => {});
    child.stdout?.setEncoding("utf8").on("data", (text) => this.#read(text));
    /** @type {InitializeParams} */
    const params = { protocolVersion: PROTOCOL_VERSION, config };
    this.request("initialize", params).result.catch((error) => this.#end(error));
  }

  /**
   * @param {string} method @param {object} params @param {Pending['chunks']} [chunks]
   * @returns {{ id: number, result: Promise<any> }}
   */
  request(method, params, chunks) {
    const id = ++this.#lastId;
    const result = new Promise((resolve, reject) => {
      this.#write({ jsonrpc: "2.0", id, method, params });
      this.#pending.set(id, { resolve, reject, chunks });
      this.#keepHostAlive();
    });
    return { id, result };
  }

  /** @param {string} method @param {object} params */
  notify(method, params) {
    if (!this.ended) this.#write({ jsonrpc: "2.0", method, params });
  }

  /** Ends it once its open requests are over. Before 0.2, DSH unloads a plugin whenever its row is edited. */
  close() {
    this.#closing = true;
    this.#settle();
  }

  /** @param {object} message */
  #write(message) {
    if (this.ended) throw this.ended;
    const line = `${JSON.stringify(message)}\n`;
    if (line.length * 3 > MAX_LINE_BYTES && Buffer.byteLength(line) > MAX_LINE_BYTES) {
      throw new DaemonError(
        "REQUEST_TOO_LARGE",
        `The request is past dsh-llmd's limit of ${MAX_LINE_BYTES >> 20} MiB. Compact the conversation.`,
      );
    }
    this.#child.stdin?.write(line);
  }

  /** @param {string} text */
  #read(text) {
    const lines = text.split("\n");
    lines[0] = this.#partial + lines[0];
    this.#partial = lines.pop() ?? "";
    try {
      for (const line of lines) this.#receive(JSON.parse(line));
    } catch {
      this.#end(
        new DaemonError(
          "PROTOCOL",
          "dsh-llmd wrote something that is not JSON-RPC. Run `dsh-llmd install` again, and check DSH_LLMD_BIN.",
        ),
      );
    }
  }

  /** @param {{ id: number, method?: string, params?: any, result?: unknown, error?: { code: number, message: string, data: { code: Code } } }} message */
  #receive({ id, method, params, result, error }) {
    if (method === "chunks") return this.#pending.get(params.id)?.chunks?.(params.chunks);
    if (method === "modelsChanged") return this.modelsChanged();
    // The daemon could not read a line far enough to say whose it was. Ending it fails them all, rather than hang one.
    if (error && id === null) return this.#end(new DaemonError("TRANSPORT", error.message));
    if (error)
      this.#pending.get(id)?.reject(new DaemonError(error.data.code, error.message, error.code));
    else this.#pending.get(id)?.resolve(result);
    this.#pending.delete(id);
    this.#settle();
  }

  #settle() {
    if (this.#closing && this.#pending.size === 0)
      this.#end(new DaemonError("ABORTED", "The dsh-llmd plugin was unloaded."));
    else this.#keepHostAlive();
  }

  /** A daemon that is idle or closing must not stop DSH from exiting. */
  #keepHostAlive() {
    const method = this.#pending.size > 0 && !this.#closing ? "ref" : "unref";
    for (const handle of [this.#child, /** @type {Socket} */ (this.#child.stdout)])
      handle?.[method]();
  }

  /** @param {DaemonError} error */
  #end(error) {
    this.ended ??= error;
    for (const { reject } of this.#pending.values()) reject(this.ended);
    this.#pending.clear();
    this.#child.stdin?.end();
    this.#keepHostAlive();
  }
}
