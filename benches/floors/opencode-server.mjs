// A bare `opencode serve`, for the floors of both versions.
import { once } from "node:events";
import { Agent, request } from "node:http";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";

/** `events` is the path of the event stream. `until(test)` reads it up to the first event that passes. */
export async function bareServer(recipe, events) {
  const password = recipe.env.OPENCODE_SERVER_PASSWORD;
  const child = recipe.start(recipe.args.with(recipe.args.indexOf("--port") + 1, "0"));
  const exited = once(child, "exit");
  const lines = (input) =>
    createInterface({ input })
      .on("error", () => {})
      [Symbol.asyncIterator]();
  async function find(iterator, pick) {
    for (let line = await iterator.next(); !line.done; line = await iterator.next()) {
      const found = pick(line.value);
      if (found) return found;
    }
    throw new Error("OpenCode has ended");
  }
  const url = await find(
    lines(child.stdout),
    (line) => line.match(/http:\/\/127\.0\.0\.1:\d+/)?.[0],
  );

  const options = {
    agent: new Agent({ keepAlive: true }),
    auth: `opencode:${password}`,
    headers: { "content-type": "application/json" },
  };
  const send = async (method, path, body) =>
    (
      await once(request(url + path, { ...options, method }).end(JSON.stringify(body)), "response")
    )[0];
  const stream = lines(await send("GET", events));
  const until = (test) =>
    find(stream, (line) => line.startsWith("data:") && [JSON.parse(line.slice(5))].find(test));
  await until(() => true);
  return {
    until,
    async call(method, path, body) {
      const response = await send(method, path, body);
      const answer = await text(response);
      if (response.statusCode >= 300) throw new Error(`${path}: ${answer}`);
      return answer && JSON.parse(answer);
    },
    async close() {
      options.agent.destroy();
      child.kill();
      await exited;
    },
  };
}
