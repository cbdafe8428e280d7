#!/usr/bin/env node
// A stand-in for `qodercli --sdk`, which runs no model turn without an account. It sends its turns to the scripted
// model at FAKE_QODER_MODEL_URL, and has the habits of version 1.1.112 that docs/contributing/qoder.md lists.
import { randomUUID } from "node:crypto";
import { createInterface } from "node:readline";
import { parseArgs } from "node:util";
import { Session } from "./session.mjs";
import { MODELS, record, state } from "./state.mjs";

if (!process.argv.includes("--sdk") && !process.env.QODER_AGENT_SDK_DAEMON) {
  console.error("sdk_worker_removed");
  process.exit(42);
}

const flags = (type, names) => names.split(" ").map((name) => [name, { type }]);
const options = Object.fromEntries([
  ...flags(
    "boolean",
    "print include-partial-messages no-session-persistence strict-mcp-config disable-builtin-skills",
  ),
  ...flags(
    "string",
    "input-format output-format tools disallowed-tools setting-sources allowed-mcp-server-names",
  ),
  ...flags("string", "permission-prompt-tool max-model-request-retries max-output-tokens model"),
]);
const { loggedOut, greeting } = state();
const sessions = new Map();
const send = (frame) => process.stdout.write(`${JSON.stringify(frame)}\n`);
const refuse = (error, code) => Object.assign(new Error(error), { code });
let initialized = false;

const methods = {
  "daemon.initialize"({ daemon_protocol_version, sdk_version, capabilities }) {
    if (daemon_protocol_version !== 2)
      throw refuse("unsupported protocol version", "PROTOCOL_VERSION_UNSUPPORTED");
    if (!sdk_version || !capabilities.includes("multi_session_v2"))
      throw refuse("invalid request", "INVALID_REQUEST");
    initialized = true;
    return {
      daemon_protocol_version,
      daemon_version: "1.1.112",
      capabilities: ["multi_session_v2", "daemon_queries_v1"],
      ...greeting,
    };
  },
  "daemon.authenticate": () => ({ authenticated: !loggedOut }),
  "daemon.get_models"() {
    if (loggedOut) throw refuse("Authentication required", "AUTH_REQUIRED");
    if (state().catalogDown) throw refuse("fetch failed");
    return { models: MODELS };
  },
  "daemon.get_usage_info": () => ({ usage: state().usage ?? null }),
  "daemon.open_session"({ worker_args: args }, route) {
    let values;
    try {
      values = parseArgs({ args, options }).values;
    } catch (error) {
      throw refuse(`invalid worker_args: ${error.message}`, "INVALID_WORKER_ARGS");
    }
    const session_id = (route.session_id = randomUUID());
    sessions.set(session_id, new Session(session_id, values, send));
  },
  "daemon.close_session"(_, { session_id }) {
    sessions.get(session_id)?.interrupt();
    sessions.delete(session_id);
  },
  "daemon.shutdown": () => void setImmediate(process.exit),
};

async function serve({ request_id, request, session_id }) {
  const name = request.subtype ?? request.type;
  const route = { session_id };
  const answer = (fields) =>
    send({ type: "control_response", ...route, response: { request_id, ...fields } });
  try {
    if (!initialized && name !== "daemon.initialize")
      throw refuse("not initialized", "DAEMON_NOT_INITIALIZED");
    if (!methods[name] && !sessions.has(session_id))
      throw refuse(`Unknown session: ${session_id ?? ""}`);
    const response = await (methods[name]
      ? methods[name](request, route)
      : sessions.get(session_id).control(name, request));
    answer({ subtype: "success", response });
  } catch ({ message, code }) {
    answer({ subtype: "error", error: message, code });
  }
}

record({ type: "started", pid: process.pid, env: process.env });
createInterface({ input: process.stdin })
  .on("line", (line) => {
    if (line.length > 64 << 20) process.exit(1);
    const frame = JSON.parse(line);
    record(frame);
    const session = sessions.get(frame.session_id);
    if (frame.type === "control_request") void serve(frame);
    else if (frame.type === "control_response") session?.answered(frame.response);
    else if (frame.type === "user") session?.submit(frame);
    else process.exit(1);
  })
  // The real CLI is as slow to go.
  .on("close", () => setTimeout(process.exit, 8000));
