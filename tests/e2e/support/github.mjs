// As much of GitHub as Copilot's CLI needs to count as logged in. The CLI reaches it as its proxy, which forwards nothing.
import { once } from "node:events";
import { mkdtempSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { createServer as createTlsServer } from "node:https";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { run, write } from "./home.mjs";

const HOST = "https://localhost";

/** A token in the shape that the CLI takes, made of a name of small letters. */
export const tokenOf = (name) => `gho_${name.padEnd(36, "X")}`;

export function logInToCopilot(folder, login = "usual", settings = {}) {
  const user = { host: HOST, login };
  write(join(folder, "settings.json"), { storeTokenPlaintext: true, ...settings });
  write(join(folder, "config.json"), {
    lastLoggedInUser: user,
    loggedInUsers: [user],
    copilotTokens: { [`${HOST}:${login}`]: tokenOf(login) },
  });
}

async function certify() {
  const dir = mkdtempSync(join(tmpdir(), "github"));
  const request = (name, ...more) =>
    run(
      "openssl",
      [
        "req",
        "-x509",
        "-newkey",
        "ec",
        "-pkeyopt",
        "ec_paramgen_curve:P-256",
        "-nodes",
        "-subj",
        `/CN=${name}`,
        "-keyout",
        `${name}.key`,
        "-out",
        `${name}.pem`,
        ...more,
      ],
      { cwd: dir },
    );
  await request("ca");
  await request(
    "host",
    "-CA",
    "ca.pem",
    "-CAkey",
    "ca.key",
    "-addext",
    "subjectAltName=DNS:api.localhost",
    "-addext",
    "basicConstraints=CA:FALSE",
  );
  return {
    ca: join(dir, "ca.pem"),
    key: readFileSync(join(dir, "host.key")),
    cert: readFileSync(join(dir, "host.pem")),
  };
}

/** Returns the variables that lead the CLI to it. `model.pages.user` adds to what it says of the user. */
export async function startGitHub(model) {
  const { ca, key, cert } = await certify();
  const api = createTlsServer({ key, cert }, ({ url }, response) => {
    if (url !== "/copilot_internal/user") return response.writeHead(404).end();
    const user = {
      login: "made-up",
      copilot_plan: "individual",
      chat_enabled: true,
      endpoints: { api: model.url },
    };
    response
      .setHeader("content-type", "application/json")
      .end(JSON.stringify({ ...user, ...model.pages.user }));
  });
  const proxy = createServer().on("connect", (_, socket) => {
    socket.unref().on("error", () => {});
    socket.write("HTTP/1.1 200 OK\r\n\r\n");
    api.emit("connection", socket);
  });
  await once(proxy.listen(0, "127.0.0.1").unref(), "listening");
  return {
    COPILOT_GH_HOST: "localhost",
    HTTPS_PROXY: `http://127.0.0.1:${proxy.address().port}`,
    NO_PROXY: "127.0.0.1",
    NODE_EXTRA_CA_CERTS: ca,
  };
}
