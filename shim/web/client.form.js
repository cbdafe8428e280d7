// A form that saves keys of our row. It writes only those that were changed, and takes an empty one out.
/** @import React from 'react' */
/** @import { Edit, Field, Translate } from './page.js' */

window.__ModuleLoader__.load({
  id: "dsh-llmd",
  chunk: "client.form.js",
  factory: () => ({
    create({ React, useWords }) {
      const h = React.createElement;

      /** What a field shows for a saved value. @param {Field} field @param {Record<string, any> | undefined} row */
      function shown({ path, kind }, row) {
        const value = path.reduce((inner, key) => inner?.[key], /** @type {any} */ (row));
        if (kind === "switch") return value === true ? "on" : "";
        if (kind === "tier" && value === "priority") return "fast";
        return Array.isArray(value) ? value.join(", ") : `${value ?? ""}`;
      }

      /** @param {Field} field @param {string} text @returns {Edit} */
      function editOf({ path, kind }, text) {
        if (text === "") return { op: "unset", path };
        const items = text.split(/[,，]/).flatMap((item) => item.trim() || []);
        const value = { text, tier: text, list: items, number: Number(text), switch: true }[kind];
        return { op: "set", path, value };
      }

      /** @param {{ field: Field, value: string, t: Translate }} props */
      function Input({ field: { path, kind, label, ...limits }, value, t }) {
        const name = path.join(".");
        if (kind === "switch")
          return h(
            "label",
            { className: "llmd-inline" },
            h("input", { name, type: "checkbox", defaultChecked: value === "on" }),
            label,
          );
        const option = (/** @type {string} */ tier) =>
          h("option", { key: tier, value: tier }, t(`tier.${tier}`));
        const control =
          kind === "tier"
            ? h("select", { name, defaultValue: value }, ["", "standard", "fast"].map(option))
            : h("input", {
                name,
                type: kind === "number" ? kind : "text",
                defaultValue: value,
                spellCheck: false,
                ...limits,
              });
        return h("label", { className: "llmd-field" }, label, control);
      }

      return function Settings({ form, fields, title }) {
        const t = useWords();
        const subscribe = React.useCallback(
          (/** @type {() => void} */ listener) => form.subscribe(listener),
          [form],
        );
        const { value: row, writable } = React.useSyncExternalStore(subscribe, () =>
          form.getSnapshot(),
        );
        const [outcome, setOutcome] = React.useState("");

        /** @param {React.FormEvent<HTMLFormElement>} event */
        async function save(event) {
          event.preventDefault();
          const typed = new FormData(event.currentTarget);
          const edits = fields.flatMap((field) => {
            const text = `${typed.get(field.path.join(".")) ?? ""}`.trim();
            return text === shown(field, row) ? [] : editOf(field, text);
          });
          const isSaved = edits.length === 0 || (await form.mutate(edits).catch(() => false));
          setOutcome(isSaved ? "saved" : "unsaved");
        }

        const inputs = fields.map((field) => {
          const value = shown(field, row);
          // A value that is saved elsewhere replaces what the field shows.
          return h(Input, { key: `${field.path} ${value}`, field, value, t });
        });
        const end = h(
          "div",
          { className: "llmd-inline" },
          h("button", { className: "llmd-button" }, t("save")),
          h("span", { role: "status" }, outcome && t(outcome)),
        );
        return h(
          "details",
          null,
          h("summary", null, title),
          h(
            "form",
            { onSubmit: save, onChange: () => setOutcome("") },
            h("fieldset", { className: "llmd-stack", disabled: !writable }, inputs, end),
          ),
        );
      };
    },
  }),
});
