// The environment that the daemon, and so each CLI, gets: the user's own, which DSH's `process.env` is not.

/** @import { Context } from './host.js' */

/** Each in both of its spellings. */
const PROXIES = ["http_proxy", "https_proxy"].map((name) => [name, name.toUpperCase()]);

/** @param {Context} ctx @returns {NodeJS.ProcessEnv} */
export function userEnvironment(ctx) {
  const launch = ctx.get("launchEnvironment");
  const env = { ...process.env };
  /** What the user has set, in their shell or in the `.env` of DSH's home. @param {string} name */
  const ofUser = (name) => launch?.getFrom(name, ["process", "user-env"])?.value;

  // DSH merges in the `.env` of the project that it starts in, which a checkout could use to redirect a CLI.
  for (const name of Object.keys(env)) {
    if (launch?.get(name)?.source === "project-env") env[name] = ofUser(name);
  }
  // DSH deletes a proxy that it cannot use itself, such as a SOCKS one. What it derives for an unset name is kept.
  for (const spellings of PROXIES) {
    if (!spellings.some(ofUser)) continue;
    for (const name of spellings) env[name] = ofUser(name) || spellings.map(ofUser).find(Boolean);
  }
  return env;
}
