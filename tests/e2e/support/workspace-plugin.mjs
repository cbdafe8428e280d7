// Copied into the web profile. In DSH's wheel the workspace controller cannot find one of its packages, so this loads it
// with that import mended, and adds the directory that DSH runs in as a workspace.
import { registerHooks } from "node:module";

const MISSING = "@deepseek-ai/dsh-host-directory-picker";
const url = import.meta.resolve(MISSING);
registerHooks({
  resolve: (name, context, next) =>
    name === MISSING ? { url, shortCircuit: true } : next(name, context),
});
const { default: Controller } = await import(
  `${import.meta.resolve("@deepseek-ai/dsh-api-workspace-controller")}?mended`
);

export const inject = ["workspaceRegistry"];

export async function apply(ctx) {
  ctx.plugin(Controller);
  await ctx.workspaceRegistry.create(process.cwd());
}
