// Our part of DSH's web UI. DSH serves these files as they are, and loads a `client.NAME.js` when it is asked for.
// All text goes through React, so a vendor's words stay text.
/** @import { Context, Kit } from './page.js' */

window.__ModuleLoader__.load({
  id: "dsh-llmd",
  factory(require) {
    const ROW = "llmd";
    const React = require("react");

    /** @param {string} route @param {Record<string, string>} [query] */
    async function get(route, query) {
      const response = await fetch(`api/llmd/${route}?${new URLSearchParams(query)}`);
      const body = await response.json();
      if (!response.ok) throw new Error(body.error);
      return body;
    }

    /** @param {Context} ctx */
    async function start(ctx) {
      const [words, styles, plan, meter, form, cards] = await Promise.all([
        require.async("./client.words.js"),
        require.async("./client.styles.js"),
        require.async("./client.plan.js"),
        require.async("./client.meter.js"),
        require.async("./client.form.js"),
        require.async("./client.cards.js"),
      ]);
      ctx.effect(() => ctx.locale.register(ROW, words));
      ctx.effect(() => {
        const style = Object.assign(document.createElement("style"), { textContent: styles.css });
        document.head.append(style);
        return () => style.remove();
      });

      /** @param {() => void} listener */
      const onLanguage = (listener) => ctx.locale.subscribe(listener);
      /** @type {Kit} */
      const kit = {
        React,
        get,
        useWords() {
          React.useSyncExternalStore(onLanguage, () => ctx.locale.getSnapshot());
          return ctx.locale.bind(ROW);
        },
      };
      const views = plan.create(kit);

      /** @param {Context} ctx @param {Parameters<Context['slots']['register']>} entry */
      const fill = (ctx, ...entry) =>
        ctx.slots.inject(entry[0].name, () => ctx.slots.register(...entry));
      fill(ctx, { name: "conversation.composer.dock", id: ROW }, meter.create(kit, views));
      ctx.inject(["configForms"], (ctx) => {
        const { Card, Footer } = cards.create(
          kit,
          views,
          form.create(kit),
          ctx.configForms.get(ROW),
        );
        fill(ctx, { name: "settings.models.provider-card", key: ROW }, Card);
        fill(ctx, { name: "settings.models.footer", id: ROW }, Footer);
      });
    }

    return {
      inject: ["slots", "locale"],
      // The page neither waits for this nor fails with it.
      apply: (ctx) =>
        void start(ctx).catch((error) =>
          console.warn("dsh-llmd shows nothing on this page:", error),
        ),
    };
  },
});
