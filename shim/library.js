// DSH's own packages. They are missing where the plugin is only linked, and a static import could stop DSH from booting.

/** @param {string} name @returns {Promise<any>} */
const load = (name) => import(`@deepseek-ai/${name}`).catch(() => undefined);

const [llmPackage, schemaPackage] = await Promise.all([load("dsh-llm"), load("schemastery")]);

/** @type {import('./host.js').LlmPackage | undefined} */
export const llm = llmPackage;

/** @type {import('./host.js').Schemas | undefined} */
export const schemas = schemaPackage?.default;
