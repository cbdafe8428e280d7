// Someone at a terminal, who has DSH and one CLI but has not installed the plugin yet.
import assert from "node:assert/strict";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { binary, createHome, run, write } from "./home.mjs";
import { startModel } from "./model.mjs";

/** Calls the tool that a task or `doctor --live` is about, and then repeats its result. */
function obliging({ tools, items }) {
  const result = items.find((item) => item.result);
  if (result) return { text: result.text };
  if (tools.some(({ name }) => name === "get_code")) return { calls: [{ name: "get_code" }] };
  if (tools.some(({ name }) => name === "read"))
    return { calls: [{ name: "read", args: { file_path: "notes.txt" } }] };
  return { text: ["Hello", " there."] };
}

/** `t` is the test's context. Set `reply` on the result to script the model. */
export async function newUser(t, backend, options) {
  const model = await startModel((view) => {
    const reply = user.reply(view);
    return backend.adaptReply?.(reply, view) ?? reply;
  });
  t.after(() => model.close());
  const home = await createHome(backend, model, options);
  const dshHome = join(home.dir, ".dsh");
  rmSync(dshHome, { recursive: true });

  /** Never rejects. The promise has the process as `child`. */
  const exec = (program, args, { input = "", env } = {}) => {
    const running = run(program, args, { env: { ...home.env, ...env }, cwd: home.project });
    running.child.stdin.on("error", () => {}).end(input);
    return Object.assign(
      running.then(
        (output) => ({ code: 0, ...output }),
        (failed) => failed,
      ),
      { child: running.child },
    );
  };
  const ok = async (...command) => {
    const { code, stdout, stderr } = await exec(...command);
    assert.equal(code, 0, stdout + stderr);
    return stdout;
  };
  const user = {
    ...home,
    model,
    dshHome,
    reply: obliging,
    exec,
    ok,
    llmd: (args, options) => exec(binary, args, options),
    dsh: (...args) => ok(home.dshProgram, args),
    /** Writes the config where it holds for every profile. */
    configure: (config = home.config) =>
      write(join(dshHome, "cordis.patch.yml"), [{ id: "llmd", config }]),
    async doctor(args = [], options) {
      const { code, stdout } = await user.llmd(["doctor", "--json", ...args], options);
      return {
        code,
        ...Object.fromEntries(JSON.parse(stdout).sections.map((section) => [section.id, section])),
      };
    },
    async assertTaskRuns() {
      const secret = crypto.randomUUID();
      write(join(home.project, "notes.txt"), secret);
      assert.match((await home.runTask("What does notes.txt say?")).stdout, new RegExp(secret));
    },
  };
  return user;
}
