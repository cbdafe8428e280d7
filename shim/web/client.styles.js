// Colours and corners are DSH's own theme tokens, so they follow light and dark.

window.__ModuleLoader__.load({
  id: "dsh-llmd",
  chunk: "client.styles.js",
  factory: () => ({
    css: `
.llmd { font-size: 12px; line-height: 20px; color: var(--dsw-alias-label-secondary); overflow-wrap: anywhere; }
.llmd p { margin: 0; }
.llmd-stack { display: flex; flex-direction: column; gap: 10px; }
.llmd-row { display: flex; justify-content: space-between; align-items: baseline; gap: 12px; }
.llmd-strong { color: var(--dsw-alias-label-primary); font-weight: 500; }
.llmd-faint { color: var(--dsw-alias-label-tertiary); }
.llmd-ok { --llmd-tint: var(--dsw-alias-label-tertiary); }
.llmd-warn { --llmd-tint: var(--dsw-alias-state-warn-label); }
.llmd-full { --llmd-tint: var(--dsw-alias-state-error-primary); }
.llmd-tinted { color: var(--llmd-tint); }
.llmd-bar { display: block; height: 4px; border-radius: 2px; overflow: hidden; background: var(--dsw-alias-border-l3); }
.llmd-bar > span { display: block; height: 100%; background: var(--llmd-tint); }

.llmd-meter {
  anchor-name: --llmd-meter;
  display: inline-flex; align-items: center; gap: 6px; min-width: 0; padding: 1px 8px;
  border: 0; border-radius: var(--dsw-radius-sm); background: none; color: var(--llmd-tint); cursor: pointer;
  font: inherit; font-size: var(--dsh-content-font-size-secondary, 13px); line-height: 20px;
}
.llmd-meter:hover { background: var(--dsw-alias-interactive-bg-hover); }
.llmd-meter > span { overflow: hidden; white-space: nowrap; text-overflow: ellipsis; }
.llmd-meter .llmd-bar { flex: none; width: 28px; }
.llmd-panel {
  box-sizing: border-box; width: min(320px, 100vw - 24px); max-height: 70vh; padding: 12px; border: 0;
  border-radius: var(--dsw-radius-lg); background: var(--dsw-specific-menu); backdrop-filter: var(--dsw-menu-backdrop-filter);
  --dsw-elevation-stroke-color: var(--dsw-alias-border-l1); box-shadow: var(--dsw-elevation-prominent);
}
.llmd-panel > .llmd-stack { gap: 16px; }
@supports (position-area: top) {
  .llmd-panel { position-anchor: --llmd-meter; position-area: top; inset: auto; margin: 8px 12px; }
}

.llmd summary { width: fit-content; cursor: pointer; }
.llmd form { margin-top: 10px; }
.llmd fieldset { min-width: 0; margin: 0; padding: 0; border: 0; }
.llmd code { color: var(--dsw-alias-label-primary); user-select: all; }
.llmd-field { display: flex; flex-direction: column; gap: 4px; }
.llmd-inline { display: flex; align-items: center; gap: 8px; }
.llmd-field > :is(input, select) {
  box-sizing: border-box; height: 32px; padding: 0 10px; font: inherit; font-size: 14px;
  border: 0.5px solid var(--dsw-alias-border-l4); border-radius: var(--dsw-radius-md);
  background: var(--dsw-alias-bg-layer-1); color: var(--dsw-alias-label-primary);
}
.llmd-button {
  flex: none; height: 28px; padding: 0 10px; font: inherit; cursor: pointer; background: none; color: var(--dsw-alias-label-primary);
  border: 0.5px solid var(--dsw-alias-border-l3); border-radius: var(--dsw-radius-sm);
}
`,
  }),
});
