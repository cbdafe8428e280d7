// The commands, beside a DSH that is running.
import assert from "node:assert/strict";
import { join } from "node:path";
import { binary, run, write } from "../support/home.mjs";

export function commands({ script, test }) {
  test("doctor, models and ask work, and only ask and doctor --live make model requests", async ({
    backend,
    home,
    views,
  }) => {
    // In a home of their own, since DSH would reload on a change to its files.
    const DSH_HOME = join(home.dir, "commands");
    write(join(DSH_HOME, "cordis.patch.yml"), [{ id: "llmd", config: home.config }]);
    const llmd = (...args) =>
      run(binary, args, { env: { ...home.env, DSH_HOME }, cwd: home.project });
    const doctor = async (...args) => {
      // No profile of that home has the plugin, which is a failure.
      const { stdout } = await llmd("doctor", "--json", ...args).catch((failed) => failed);
      return JSON.parse(stdout).sections.find(({ routes }) => routes?.includes(backend.route));
    };

    const found = await doctor();
    assert.ok(
      found.ready && found.findings.every(({ level }) => level !== "problem"),
      JSON.stringify(found),
    );
    const models = JSON.parse((await llmd("models", backend.route, "--json")).stdout);
    assert.deepEqual([models.some(({ id }) => id === backend.model), views.length], [true, 0]);

    script({ text: ["Hello", " there."] });
    assert.equal(
      (await llmd("ask", "--model", `${backend.route}/${backend.model}`, "Hello?")).stdout,
      "Hello there.\n",
    );
    script({ calls: [{ name: "get_code" }] }, ({ items }) => ({ text: JSON.stringify(items) }));
    const live = await doctor("--live");
    assert.deepEqual([live.live.ok, views.length], [true, 3], JSON.stringify(live));
    return { exact: false };
  });
}
