// Made-up subscription logins for the real CLIs, and what their vendors say of a plan.
import { join } from "node:path";
import { toolBin, write } from "./home.mjs";

export const inSeconds = (seconds) => Math.ceil(Date.now() / 1000) + seconds;

export const logInToClaude = (folder, accessToken = "made-up-login") =>
  write(join(folder, ".credentials.json"), {
    claudeAiOauth: {
      accessToken,
      refreshToken: "none",
      expiresAt: 4e12,
      scopes: ["user:inference", "user:profile"],
      subscriptionType: "max",
    },
  });

/** Returns the token. Codex then asks the scripted model, also about the plan. */
export function logInToCodex(folder, model, account = "made-up") {
  const claims = {
    email: "user@example.com",
    exp: 4e9,
    "https://api.openai.com/auth": { chatgpt_plan_type: "plus", chatgpt_account_id: account },
  };
  const token = [{ alg: "none" }, claims, "unsigned"]
    .map((part) => Buffer.from(JSON.stringify(part)).toString("base64url"))
    .join(".");
  const tokens = {
    id_token: token,
    access_token: token,
    refresh_token: "none",
    account_id: account,
  };
  write(join(folder, "auth.json"), {
    auth_mode: "chatgpt",
    tokens,
    last_refresh: new Date().toISOString(),
  });
  const url = `${model.url}/v1`;
  write(
    join(folder, "config.toml"),
    `openai_base_url = "${url}"\nchatgpt_base_url = "${model.url}/backend-api"\nfeatures.enable_request_compression = false\n`,
  );
  return token;
}

/** For a backend's `setUp`: both CLIs, each on a subscription. */
export function bothOnPlans({ dir, model }) {
  logInToClaude(join(dir, ".claude"));
  logInToCodex(join(dir, ".codex"), model);
  return {
    path: [toolBin("claude"), toolBin("codex")],
    config: { claudeCode: { env: { ANTHROPIC_BASE_URL: model.url } } },
  };
}

/** `used` is the five-hour window's share in percent. The week's is 40. */
export function claudeHeaders(used, resetsAt, more = {}) {
  const fields = {
    status: used >= 100 ? "rejected" : "allowed",
    reset: resetsAt,
    "representative-claim": "five_hour",
    "5h-utilization": used / 100,
    "5h-reset": resetsAt,
    "7d-utilization": 0.4,
    "7d-reset": resetsAt + 86_400,
    ...more,
  };
  return Object.fromEntries(
    Object.entries(fields).map(([name, value]) => [
      `anthropic-ratelimit-unified-${name}`,
      `${value}`,
    ]),
  );
}

export const codexHeaders = (used, resetsAt, hasCredits = false) => ({
  "x-codex-primary-used-percent": `${used}`,
  "x-codex-primary-window-minutes": "300",
  "x-codex-primary-reset-at": `${resetsAt}`,
  "x-codex-secondary-used-percent": "40",
  "x-codex-secondary-window-minutes": "10080",
  "x-codex-secondary-reset-at": `${resetsAt + 86_400}`,
  "x-codex-credits-has-credits": `${hasCredits}`,
  "x-codex-credits-unlimited": "false",
});

const usedUp = (type, headers) => ({
  error: {
    status: 429,
    headers,
    body: { type: "error", error: { type, message: "The usage limit has been reached" } },
  },
});
export const claudeUsedUp = (resetsAt) => usedUp("rate_limit_error", claudeHeaders(100, resetsAt));
export const codexUsedUp = (resetsAt) => usedUp("usage_limit_reached", codexHeaders(100, resetsAt));

/** The page that Codex's usage call gets. */
export function codexUsagePage(used, resetsAt) {
  const window = (used_percent, limit_window_seconds) => ({
    used_percent,
    limit_window_seconds,
    reset_after_seconds: 60,
    reset_at: resetsAt,
  });
  const rate_limit = {
    allowed: used < 100,
    limit_reached: used >= 100,
    primary_window: window(used, 18_000),
    secondary_window: window(40, 604_800),
  };
  return { plan_type: "plus", rate_limit };
}
