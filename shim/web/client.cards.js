// Under Settings > Models: the inside of each account's card, and below the cards what concerns them all.
/** @import { Field, Translate } from './page.js' */
/** @import { Login, PlanUsage } from '../wire.js' */
/** @typedef {{ logins?: Login[], plans?: PlanUsage[], error?: string }} Found */

window.__ModuleLoader__.load({
  id: "dsh-llmd",
  chunk: "client.cards.js",
  factory: () => ({
    create({ React, useWords, get }, { Plan }, Settings, form) {
      const h = React.createElement;
      /** A route and a model, or several with commas between. */
      const SELECTIONS = String.raw`\s*([^\s,，\/]+\/[^\s,，]+\s*([,，]\s*|$))*`;

      // All cards share one look at the CLIs, which is taken when the page opens and when the row changes.
      /** @type {Found} */
      let found = {};
      let looks = 0;
      /** @type {Set<() => void>} */
      const listeners = new Set();
      let stopWatching = () => {};

      function look() {
        const own = ++looks;
        /** @param {Found} more */
        const show = (more) => {
          if (own !== looks) return;
          found = { ...found, ...more };
          for (const listener of listeners) listener();
        };
        Promise.all([
          get("logins").then((logins) => show({ logins, error: undefined })),
          get("usage", { refresh: "all" }).then(({ accounts }) => show({ plans: accounts })),
        ]).catch(({ message }) => show({ error: message }));
      }

      /** @param {() => void} listener */
      function subscribe(listener) {
        if (listeners.size === 0) {
          stopWatching = form.subscribe(look);
          look();
        }
        listeners.add(listener);
        return () => {
          listeners.delete(listener);
          if (listeners.size === 0) stopWatching();
        };
      }
      const useFound = () => React.useSyncExternalStore(subscribe, () => found);

      /** @param {Translate} t @param {Login} login @returns {Field[]} */
      function fieldsOf(t, { section, account, tier, apiKey }) {
        if (account)
          return [{ path: [section, "accounts", account, "home"], kind: "text", label: t("home") }];
        /** @type {(Field | null)[]} */
        const fields = [
          { path: [section, "cliPath"], kind: "text", label: t("cliPath") },
          {
            path: [section, "exclude"],
            kind: "list",
            label: t("exclude"),
            placeholder: "haiku, *-mini",
          },
          tier && { path: [section, "tier"], kind: "tier", label: t("tier") },
          apiKey
            ? {
                path: [section, "useApiKey"],
                kind: "switch",
                label: t("useApiKey", { key: apiKey }),
              }
            : null,
        ];
        return fields.filter((field) => field !== null);
      }

      /** @param {string} label @param {string | null | undefined} value */
      const fact = (label, value) =>
        value &&
        h("div", { className: "llmd-row" }, label, h("span", { className: "llmd-strong" }, value));

      /** @param {string} text @param {string} [level] */
      const alert = (text, level = "full") =>
        h("p", { className: `llmd-${level} llmd-tinted` }, text);

      /** @param {{ provider: { provider: string } }} props */
      function Card({ provider: { provider: route } }) {
        const t = useWords();
        const { logins, plans, error } = useFound();
        if (error) return h("div", { className: "llmd" }, alert(t("down", { why: error })));
        if (!logins) return h("p", { className: "llmd llmd-faint" }, t("checking"));
        // `providers` gives the usual route other ids.
        const isRenamed = (/** @type {Login} */ { section, account }) =>
          !account && [form.getSnapshot().value?.[section]?.providers].flat().includes(route);
        const login = logins.find((login) => login.route === route) ?? logins.find(isRenamed);
        if (!login) return null;
        const plan = plans?.find((plan) => plan.route === login.route);
        const fix = h(
          "div",
          { className: "llmd-row" },
          h("p", null, t("run"), ": ", h("code", null, login.fix)),
          h("button", { type: "button", className: "llmd-button", onClick: look }, t("recheck")),
        );
        return h(
          "section",
          { className: "llmd llmd-stack", "aria-label": login.title },
          h(
            "div",
            null,
            fact(t("version"), login.version),
            fact(t("billed"), login.credential),
            fact(t("plan"), plan?.plan),
          ),
          login.state === "loggedOut" && alert(t("loggedOut"), "warn"),
          login.fault && alert(login.fault),
          login.fix && fix,
          login.state === "ready" && plan && h(Plan, { plan }),
          login.tier === "fast" && alert(t("fast"), "warn"),
          h(Settings, { form, fields: fieldsOf(t, login), title: t("settings") }),
        );
      }

      function Footer() {
        const t = useWords();
        const missing = (useFound().logins ?? []).filter(
          ({ state, account }) => state === "missing" && !account,
        );
        /** @type {Field[]} */
        const fields = [
          {
            path: ["waitForResetMinutes"],
            kind: "number",
            label: t("wait"),
            placeholder: "5",
            min: 0,
            max: 10_080,
            step: "any",
          },
          {
            path: ["fallback"],
            kind: "list",
            label: t("fallback"),
            placeholder: "codex/default",
            pattern: SELECTIONS,
            title: t("listForm"),
          },
        ];
        const commands = missing.map(({ fix }) => fix).join("\n");
        return h(
          "div",
          { className: "llmd llmd-stack" },
          missing.length > 0 &&
            h(
              "p",
              { className: "llmd-faint", title: commands },
              t("missing", { names: missing.map(({ title }) => title).join(", ") }),
            ),
          h(Settings, { form, fields, title: t("atLimit") }),
        );
      }

      return { Card, Footer };
    },
  }),
});
