// What DSH's model picker shows.
import { once } from "node:events";

export const listed = (dsh, route) =>
  dsh.run(
    async ({ ctx }, route) => (await ctx.llm.listModels(route).catch(() => [])).map(({ id }) => id),
    route,
  );

/** Lists again each time DSH's picker would, until `isDone(ids)`. */
export async function pickerShows(dsh, route, change, isDone) {
  let updated = once(dsh, "adapters-updated");
  await change();
  for (;;) {
    await updated;
    updated = once(dsh, "adapters-updated");
    if (isDone(await listed(dsh, route))) return;
  }
}
