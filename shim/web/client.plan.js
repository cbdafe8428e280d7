// One account's windows, as the meter's panel and the cards show them.
/** @import { PlanViews, Translate } from './page.js' */
/** @import { PlanUsage, WindowUsage } from '../wire.js' */

window.__ModuleLoader__.load({
  id: "dsh-llmd",
  chunk: "client.plan.js",
  factory: () => ({
    create({ React, useWords }) {
      const h = React.createElement;
      const WARN_FROM = 80;
      const FRESH_SECONDS = 120;

      /** @param {number} seconds */
      function clock(seconds) {
        const time = new Date(seconds * 1000);
        const isToday = time.toDateString() === new Date().toDateString();
        const day = isToday ? {} : /** @type {const} */ ({ month: "short", day: "numeric" });
        return time.toLocaleString(document.documentElement.lang || undefined, {
          ...day,
          hour: "numeric",
          minute: "2-digit",
        });
      }

      /** @param {number} seconds */
      function ago(seconds) {
        const format = new Intl.RelativeTimeFormat(document.documentElement.lang || undefined);
        const minutes = Math.round(seconds / 60);
        return minutes < 120
          ? format.format(-minutes, "minute")
          : format.format(-Math.round(minutes / 60), "hour");
      }

      /** @type {PlanViews['level']} */
      const level = (used) => (used >= 100 ? "full" : used >= WARN_FROM ? "warn" : "ok");

      /** @type {PlanViews['labelOf']} */
      function labelOf(t, { name, label }) {
        const key = `window.${name}`;
        return t(key) === key ? (label ?? "") : t(key);
      }

      /** @type {PlanViews['warningOf']} */
      function warningOf(t, { limit: reached, paidExtra }) {
        if (!reached) return paidExtra ? t("paidExtra") : undefined;
        const limit = reached.name ? t("limitOf", { name: labelOf(t, reached) }) : t("limit");
        return reached.resetsAt ? t("lifts", { limit, time: clock(reached.resetsAt) }) : limit;
      }

      /** @param {{ usedPercent: number }} props */
      const Bar = ({ usedPercent }) =>
        h(
          "span",
          { className: "llmd-bar", "aria-hidden": true },
          h("span", { style: { width: `${usedPercent}%` } }),
        );

      /** @param {{ window: WindowUsage, t: Translate }} props */
      function Window({ window, t }) {
        const { usedPercent, resetsAt, asOf } = window;
        const age = Date.now() / 1000 - asOf;
        const isOld = age > FRESH_SECONDS && usedPercent !== null;
        const notes = [
          resetsAt && t("resets", { time: clock(resetsAt) }),
          isOld && t("asOf", { time: ago(age) }),
        ];
        return h(
          "div",
          { className: `llmd-${level(usedPercent ?? 0)}` },
          h(
            "div",
            { className: "llmd-row" },
            h(
              "span",
              null,
              labelOf(t, window),
              h(
                "span",
                { className: "llmd-faint" },
                notes.map((note) => note && ` · ${note}`),
              ),
            ),
            h(
              "span",
              { className: "llmd-strong" },
              usedPercent === null ? t("unknown") : `${Math.floor(usedPercent)}%`,
            ),
          ),
          h(Bar, { usedPercent: usedPercent ?? 0 }),
        );
      }

      /** @param {{ plan: PlanUsage }} props */
      function Plan({ plan }) {
        const t = useWords();
        if (plan.login) return h("p", null, t("loggedOut"), " · ", h("code", null, plan.login));
        const warning = warningOf(t, plan);
        const gap = plan.error ?? (plan.windows.length === 0 && t("noUsage"));
        return h(
          "div",
          { className: "llmd-stack" },
          plan.windows.map((window) => h(Window, { key: window.name, window, t })),
          warning && h("p", { className: "llmd-full llmd-tinted" }, warning),
          gap && h("p", { className: "llmd-faint" }, gap),
        );
      }

      return { Bar, Plan, level, labelOf, warningOf };
    },
  }),
});
