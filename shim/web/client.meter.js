// Under the prompt box: the current model's plan, which opens to every account's.
/** @import { MeterProps, Translate, Usage } from './page.js' */
/** @import { PlanUsage } from '../wire.js' */

window.__ModuleLoader__.load({
  id: "dsh-llmd",
  chunk: "client.meter.js",
  factory: () => ({
    create({ React, useWords, get }, { Bar, Plan, level, labelOf, warningOf }) {
      const h = React.createElement;
      const LONGEST_TIMER_MS = 2 ** 31 - 1;

      /**
       * It is fetched when the conversation has moved on, when the panel opens and when a window is reset. Nothing polls.
       * @param {MeterProps} props @param {boolean} isOpen
       */
      function useUsage({ sessionId: session, useSession, useProjection }, isOpen) {
        const { provider, model } = useProjection("modelSelection")?.next ?? {};
        const tokens = JSON.stringify(useProjection("tokenUsage"));
        const isRunning = useSession(({ running }) => running);
        const [resets, countReset] = React.useReducer((count) => count + 1, 0);
        const key = `${session} ${provider} ${model}`;
        const [found, setFound] = React.useState(
          /** @type {{ key: string, usage?: Usage }} */ ({ key }),
        );

        React.useEffect(() => {
          if (!provider || !model) return;
          let isCurrent = true;
          /** @param {Usage} [usage] */
          const show = (usage) => isCurrent && setFound({ key, usage });
          const query = { session, provider, model };
          // What is known comes at once, and a CLI may take seconds to tell more.
          const fetchBoth = async () => {
            show(await get("usage", query));
            if (isCurrent)
              show(await get("usage", { ...query, refresh: isOpen ? "all" : "current" }));
          };
          fetchBoth().catch(() => show(undefined));
          return () => void (isCurrent = false);
        }, [key, session, provider, model, tokens, isRunning, isOpen, resets]);

        const usage = found.key === key ? found.usage : undefined;
        const times = [usage?.current?.limit, ...(usage?.current?.windows ?? [])].map(
          (part) => part?.resetsAt ?? Infinity,
        );
        const nextReset = Math.min(...times);
        React.useEffect(() => {
          const delay = (nextReset + 1) * 1000 - Date.now();
          if (delay > LONGEST_TIMER_MS) return;
          const timer = setTimeout(countReset, delay);
          return () => clearTimeout(timer);
        }, [nextReset]);
        return usage;
      }

      /** What the closed meter says. @param {Translate} t @param {Usage} usage */
      function summarize(t, { current, move }) {
        const warning = current && warningOf(t, current);
        if (warning) return { text: warning, level: "full" };
        if (move) return { text: t("movedTo", move), level: "warn" };
        const known = (current?.windows ?? []).flatMap((window) =>
          window.usedPercent === null ? [] : { ...window, used: window.usedPercent },
        );
        const [fullest] = known.toSorted((a, b) => b.used - a.used);
        if (!fullest) return current ? { text: t("plan"), level: "ok" } : undefined;
        return {
          text: `${labelOf(t, fullest)} ${Math.floor(fullest.used)}%`,
          level: level(fullest.used),
          used: fullest.used,
        };
      }

      /** @param {{ plan: PlanUsage }} props */
      const Account = ({ plan }) =>
        h(
          "section",
          { "aria-label": plan.title },
          h(
            "div",
            { className: "llmd-row" },
            h("span", { className: "llmd-strong" }, plan.title),
            plan.plan,
          ),
          h(Plan, { plan }),
        );

      return function Meter(props) {
        const t = useWords();
        const id = React.useId();
        const [isOpen, setOpen] = React.useState(false);
        const usage = useUsage(props, isOpen);
        const watch = React.useCallback((/** @type {HTMLElement | null} */ panel) => {
          if (panel) panel.ontoggle = () => setOpen(panel.matches(":popover-open"));
          else setOpen(false);
        }, []);
        const summary = usage && summarize(t, usage);
        if (!summary) return null;
        const { text, used } = summary;
        return h(
          React.Fragment,
          null,
          h(
            "button",
            {
              type: "button",
              className: `llmd-meter llmd-${summary.level}`,
              popovertarget: id,
              "aria-label": t("meter", { text }),
            },
            used !== undefined && h(Bar, { usedPercent: used }),
            h("span", { title: text }, text),
          ),
          h(
            "div",
            {
              id,
              ref: watch,
              popover: "auto",
              role: "dialog",
              "aria-label": t("plans"),
              className: "llmd llmd-panel",
            },
            isOpen &&
              h(
                "div",
                { className: "llmd-stack" },
                usage.move &&
                  h("p", { className: "llmd-warn llmd-tinted" }, t("moved", usage.move)),
                usage.accounts.map((plan) => h(Account, { key: plan.route, plan })),
              ),
          ),
        );
      };
    },
  }),
});
