// Stored logins to the provider `scripted`, in the data folder that `home.env` leads to.
import { spawn } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { bareServer } from "../../../benches/floors/opencode-server.mjs";
import { configFile } from "../backends/opencode.mjs";
import { write } from "./home.mjs";

function removeConfiguredKey({ dir }) {
  const config = JSON.parse(readFileSync(configFile(dir)));
  delete config.provider.scripted.options.apiKey;
  write(configFile(dir), config);
}

export function logIn1(home, key) {
  removeConfiguredKey(home);
  write(join(home.env.XDG_DATA_HOME ?? join(home.dir, ".local/share"), "opencode/auth.json"), {
    scripted: { type: "api", key },
  });
}

/** The user's own OpenCode 2, running in `cwd`. */
export function ownServer(home, cwd) {
  const env = { ...home.env, OPENCODE_SERVER_PASSWORD: "made-up" };
  const start = (args) => spawn("opencode", args, { env, cwd });
  return bareServer({ env, start, args: ["serve", "--stdio", "--port", "0"] }, "/api/event");
}

/** Logs in with the user's own OpenCode 2, which also makes a session. */
export async function logIn2(home, key) {
  removeConfiguredKey(home);
  const own = await ownServer(home, home.project);
  try {
    const connect = () => own.call("POST", "/api/integration/scripted/connect/key", { key });
    await own.call("GET", "/api/integration").catch(() => {});
    await own.until(({ type }) => type === "model.updated");
    await connect();
    await own.call("POST", "/api/session", { title: "dsh-llmd" });
  } finally {
    await own.close();
  }
}
