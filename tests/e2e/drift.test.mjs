// Our frame types (drift.ndjson, generated from the Rust source) against the schemas that the installed CLIs give out.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { test } from "node:test";
import { differences, field, formsOf, hasTag } from "./support/differences.mjs";
import { run, toolBin } from "./support/home.mjs";

const KNOWN = [
  // The schema leaves these out. The scenarios show that the real CLI has them.
  "codex reply config/read: .config.model_providers is unknown",
  "codex reply config/read: .config.openai_base_url is unknown",
  "codex reply config/read: .config.mcp_servers is unknown",
  "codex request getAuthStatus is unknown",
  "codex reply getAuthStatus is unknown",
  // Messages, calls and results share types of ours. Each is given only the parts that Codex has for it.
  "codex type ResponseItem: .namespace is unknown",
  "codex type ResponseItem: .phase is unknown",
  "codex type ResponseItem: .output[] is no such object",
];

async function codexPlaces() {
  const out = mkdtempSync(join(tmpdir(), "schema-"));
  const args = ["app-server", "generate-json-schema", "--experimental", "--out", out];
  await run(join(toolBin("codex"), "codex"), args);
  const document = JSON.parse(readFileSync(join(out, "codex_app_server_protocol.schemas.json")));
  const { definitions } = document;
  const type = (name) => formsOf({ schema: definitions.v2[name] ?? definitions[name], document });
  const frames = (union, method) => type(union).filter((form) => hasTag(form, "method", method));
  const params = (union, method) => frames(union, method).flatMap((form) => field(form, "params"));
  const replyName = ({ properties: { params } }) =>
    (params.$ref ?? params.anyOf[0].$ref)
      .split("/")
      .at(-1)
      .replace(/Params$/, "Response");
  return {
    type,
    request: (method) => params("ClientRequest", method),
    reply: (method) => frames("ClientRequest", method).map(replyName).flatMap(type),
    notice: (method) => [
      ...params("ServerNotification", method),
      ...params("ServerRequest", method),
    ],
    item: (kind) => type("ResponseItem").filter((form) => hasTag(form, "type", kind)),
  };
}

function copilotPlaces() {
  const folder = join(
    toolBin("copilot-sdk"),
    `../@github/copilot-sdk-${process.platform}-${process.arch}/schemas`,
  );
  const [api, events] = ["api", "session-events"].map((name) =>
    JSON.parse(readFileSync(join(folder, `${name}.schema.json`))),
  );
  const methodsIn = (group) =>
    group.rpcMethod ? [group] : Object.values(group).flatMap(methodsIn);
  const methods = methodsIn([api.server, api.session, api.clientSession]);
  const part = (key) => (name) =>
    formsOf({ schema: methods.find(({ rpcMethod }) => rpcMethod === name)?.[key], document: api });
  const all = formsOf({ schema: events, document: events });
  const event = (name) =>
    all.filter((form) => hasTag(form, "type", name)).flatMap((form) => field(form, "data"));
  return { request: part("params"), reply: part("result"), event };
}

async function openApi(tool, path) {
  const env = { ...process.env, OPENCODE_SERVER_PASSWORD: "x", OPENCODE_DISABLE_MODELS_FETCH: "1" };
  const options = { env, cwd: tmpdir(), detached: true, stdio: ["ignore", "pipe", "inherit"] };
  const server = spawn(join(toolBin(tool), "opencode"), ["serve", "--port", "0"], options);
  try {
    for await (const line of createInterface(server.stdout)) {
      const url = line.match(/http:\/\/127\.0\.0\.1:\d+/)?.[0];
      const headers = { authorization: `Basic ${btoa("opencode:x")}` };
      if (url) return await (await fetch(url + path, { headers })).json();
    }
    assert.fail(`${tool} did not listen`);
  } finally {
    process.kill(-server.pid, "SIGKILL");
    await once(server, "exit");
  }
}

function openApiPlaces(document) {
  const forms = (schema) => formsOf({ schema, document });
  const operation = (method, path) => document.paths[path]?.[method.toLowerCase()];
  const body = (part) => forms(part && (part.content?.["application/json"].schema ?? true));
  return {
    type: (name) => forms(document.components.schemas[name]),
    request: (method, path) => body(operation(method, path)?.requestBody),
    reply: (method, path) => body(Object.values(operation(method, path)?.responses ?? {})[0]),
  };
}

async function openCode1Places() {
  const places = openApiPlaces(await openApi("opencode1", "/doc"));
  const events = places.type("GlobalEvent").flatMap((form) => field(form, "payload"));
  const named = (name) => events.filter((form) => hasTag(form, "type", name));
  return { ...places, event: (name) => named(name).flatMap((form) => field(form, "properties")) };
}

async function openCode2Places() {
  const document = await openApi("opencode2", "/openapi.json");
  const filter = document.paths["/api/event"].get.parameters.find(({ name }) => name === "types");
  const names = formsOf({ schema: filter.schema, document }).flatMap(({ values }) => values ?? []);
  return { ...openApiPlaces(document), event: (name) => (names.includes(name) ? [{}] : []) };
}

const compare = (direction, schema, theirs) =>
  Array.from(differences(direction, formsOf({ schema, document: schema }), theirs));

test("what we send and read is what Codex, Copilot and OpenCode describe", async () => {
  const vendors = {
    codex: await codexPlaces(),
    copilot: copilotPlaces(),
    opencode1: await openCode1Places(),
    opencode2: await openCode2Places(),
  };
  const described = (place) => {
    const [vendor, kind, ...name] = place.split(" ");
    return vendors[vendor][kind](...name);
  };
  const lines = readFileSync(join(import.meta.dirname, "drift.ndjson"), "utf8")
    .trim()
    .split("\n");
  const found = lines.flatMap((line) => {
    const { direction, places, schema } = JSON.parse(line);
    const absent = places.filter((place) => described(place).length === 0);
    if (absent.length > 0) return absent.map((place) => `${place} is unknown`);
    const faults = compare(direction, schema, places.flatMap(described));
    return faults.map((fault) => `${places[0]}: ${fault}`);
  });
  assert.deepEqual([...new Set(found)], KNOWN);
});

test("a field that is renamed, retyped or newly required is a difference", () => {
  const object = (properties) => ({
    type: "object",
    properties,
    required: Object.keys(properties),
  });
  const ours = object({ turn: object({ id: { type: "string" } }) });
  for (const [direction, turn, expected] of [
    ["reads", { id: { type: "string" }, novel: true }, []],
    ["reads", { turnId: { type: "string" } }, [".turn.id is unknown"]],
    ["reads", { id: { type: "integer" } }, [".turn.id is no such string"]],
    ["sends", { id: { type: "string" }, novel: true }, [".turn.novel is required"]],
  ]) {
    const theirs = formsOf({ schema: object({ turn: object(turn) }) });
    assert.deepEqual(compare(direction, ours, theirs), expected);
  }
});
