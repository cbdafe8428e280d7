// The parts of DSH's page that the browser code uses, and what its files give each other.
import type React from "react";
import type { Login, PlanUsage, UsageReply } from "../wire.js";

export type Translate = (key: string, values?: Record<string, string | number>) => string;

export interface Usage extends UsageReply {
  move?: { from: string; to: string };
}

export type Edit = { op: "set"; path: string[]; value: unknown } | { op: "unset"; path: string[] };

/** Our row of the config. */
export interface Form {
  getSnapshot(): { value?: Record<string, any>; writable: boolean };
  subscribe(listener: () => void): () => void;
  mutate(edits: Edit[]): Promise<boolean>;
}

export interface Field {
  path: string[];
  /** A list is typed with commas between its items. */
  kind: "text" | "list" | "number" | "switch" | "tier";
  label: string;
  /** The rest goes to its `input`. */
  placeholder?: string;
  pattern?: string;
  title?: string;
  min?: number;
  max?: number;
  step?: "any";
}

export interface MeterProps {
  sessionId: string;
  useSession<T>(select: (session: { running: boolean }) => T): T;
  useProjection(
    key: "modelSelection",
  ): { next: { provider: string; model: string } | null } | undefined;
  useProjection(key: "tokenUsage"): object | undefined;
}

export interface Kit {
  React: typeof React;
  /** In the language that the page has now. */
  useWords(): Translate;
  get(route: "usage", query: Record<string, string>): Promise<Usage>;
  get(route: "logins"): Promise<Login[]>;
}

export interface PlanViews {
  Bar: React.FC<{ usedPercent: number }>;
  Plan: React.FC<{ plan: PlanUsage }>;
  /** `ok`, `warn` or `full`. */
  level(usedPercent: number): string;
  labelOf(t: Translate, named: { name: string | null; label: string | null }): string;
  warningOf(t: Translate, plan: PlanUsage): string | undefined;
}

export type Settings = React.FC<{ form: Form; fields: Field[]; title: string }>;

export interface Chunks {
  "./client.words.js": Record<"en" | "zh", Record<string, string>>;
  "./client.styles.js": { css: string };
  "./client.plan.js": { create(kit: Kit): PlanViews };
  "./client.meter.js": { create(kit: Kit, views: PlanViews): React.FC<MeterProps> };
  "./client.form.js": { create(kit: Kit): Settings };
  "./client.cards.js": {
    create(
      kit: Kit,
      views: PlanViews,
      Settings: Settings,
      form: Form,
    ): { Card: React.FC<{ provider: { provider: string } }>; Footer: React.FC };
  };
}

export interface Context {
  slots: {
    inject(name: string, register: () => unknown): void;
    register(entry: { name: string; id?: string; key?: string }, component: React.FC<any>): unknown;
  };
  locale: {
    register(namespace: string, words: object): () => void;
    bind(namespace: string): Translate;
    getSnapshot(): object;
    subscribe(listener: () => void): () => void;
  };
  configForms: { get(row: string): Form };
  inject(services: string[], run: (ctx: Context) => void): void;
  effect(setUp: () => () => unknown): void;
}

interface Require {
  (name: "react"): typeof React;
  async<Name extends keyof Chunks>(name: Name): Promise<Chunks[Name]>;
}

declare global {
  interface Window {
    __ModuleLoader__: {
      load(entry: {
        id: string;
        factory(require: Require): { inject: string[]; apply(ctx: Context): void };
      }): void;
      load<Name extends string>(chunk: {
        id: string;
        chunk: Name;
        factory(): Chunks[`./${Name}` & keyof Chunks];
      }): void;
    };
  }
}
