// The parts of DSH that the shim uses, in shapes that hold for every host version.
import type { Failure, Found, ModelInfo, StreamParams } from "./wire.js";

export interface Attachment {
  mediaType: string;
  width: number;
  height: number;
}

export interface Block {
  type: string;
  attachment?: Attachment;
  offloaded?: boolean;
  content?: readonly Block[];
}

export interface Message {
  content?: readonly Block[];
}

export interface GenerateOptions extends Omit<
  StreamParams,
  "messages" | "hold" | "base" | "fittedImages"
> {
  messages: readonly Message[];
  signal?: AbortSignal;
}

export interface Selection {
  provider: string;
  model: string;
}

export interface Session {
  id: string;
  header?: { cwd?: string; origin?: string };
  requestHeader(): { config: CallConfig } | undefined;
}

export interface CallConfig extends Selection {
  reasoningEffort?: string;
}

export interface Agent {
  session: Session;
}

export interface FailedRequest {
  agent: Agent;
  turn: number;
  step: number;
  failure: Failure;
  signal: AbortSignal;
}

type SessionEvent =
  | { type: "turn/end"; data: unknown }
  | { type: "model/selection"; data: Selection }
  | { type: "llm/retry"; data: { provider: string; delayMs: number; failure: Failure } };

type Decision = { kind: "retry" } | undefined;

export interface Registration {
  (): void;
  replace(next: any[]): void;
}

export interface Llm {
  listProviders(): { id: string }[];
  resolveModelInfo(provider: string, model: string): Promise<Pick<ModelInfo, "reasoning">>;
  listConfigurableProviders(): { provider: string }[];
  registerAdapter(routes: unknown[], ...adapter: unknown[]): Registration;
  registerConfigurableProviders(cards: unknown[], ...none: unknown[]): Registration;
}

export interface Attachments {
  readImage(attachment: Attachment, signal?: AbortSignal): Promise<{ data: Uint8Array }>;
  readImageRequest?(
    attachment: Attachment,
    size: { width: number; height: number; maxPixels: number; maxBytes: number },
    signal?: AbortSignal,
  ): Promise<Attachment & { data: Uint8Array }>;
}

/** `@deepseek-ai/dsh-llm` */
export interface LlmPackage {
  LlmAdapter: { prototype: object };
  IMAGE_OFFLOAD_REQUIRED_CODE?: string;
  offloadedImageText?(attachment: Attachment, access: unknown): string;
  resolveImageAttachmentAccess?(
    attachments: Attachments,
    mapPath: (path: string) => string | undefined,
    attachment: Attachment,
  ): unknown;
}

interface Schema {
  volatile?(): Schema;
}

/** `@deepseek-ai/schemastery` */
export interface Schemas {
  any(): Schema;
  dict(value: Schema): Schema;
  object(fields: object): Schema;
}

export interface Volatile<Value> {
  get(): Value;
}

export interface SearchRequest {
  query: string;
  maxResults?: number;
}

type Search = (
  request: SearchRequest,
  signal?: AbortSignal,
) => Promise<Found & { truncated: boolean }>;

interface Services {
  agents: { currentInitiator?(): Agent | undefined };
  agentDefaultModel: { currentSelection(): Selection };
  attachments: Attachments;
  commands: {
    register(command: {
      name: string;
      description: string;
      handler(invocation: { agent: Agent }): Promise<{ kind: string; text: string }>;
    }): () => void;
  };
  connection: {
    fetch?: {
      register(route: {
        path: string;
        methods: string[];
        requestBody: "buffered";
        fetch(request: Request): Promise<Response>;
      }): void;
    };
  };
  fs: { processPathFromHostPath?(path: string): string | undefined };
  launchEnvironment: {
    get(name: string): { source: string } | undefined;
    getFrom(name: string, sources: string[]): { value: string } | undefined;
  };
  sessionProjections: {
    stateOf(
      session: Session,
      key: "tokenUsage",
    ):
      | { totals: Record<"uncachedInputTokens" | "cacheReadTokens" | "cacheWriteTokens", number> }
      | undefined;
  };
  sessions: { get(id: string): Session | undefined };
  settings: {
    register?(
      namespace: string,
      schema: Schema,
    ): { get(): object; watch(listener: () => void): void };
  };
  web: {
    config?: { searchProvider?: Partial<Volatile<string | undefined>> };
    search: Search;
    registerSearchProvider(provider: { id: string; available(): boolean; search: Search }): void;
  };
  webServer: object;
  workingDirectory: { get(session: Session): string | undefined };
}

export interface Context {
  llm: Llm;
  get<Name extends keyof Services>(name: Name): Services[Name] | undefined;
  on(event: "session/event", listener: (session: Session, event: SessionEvent) => void): void;
  on(event: "agent/created", listener: (created: { agent: Agent }) => void): void;
  on(
    event: "agent/request-error",
    listener: (failed: FailedRequest, next: () => Promise<Decision>) => Promise<Decision>,
  ): void;
  on(
    event: "agent/request",
    listener: (
      request: { agent: Agent; turn: number },
      next: () => Promise<CallConfig>,
    ) => Promise<CallConfig>,
    options: { prepend: boolean },
  ): void;
  on(event: "session/disposed", listener: (session: Session) => void): void;
  on(event: "loader/volatile-update", listener: () => void): void;
  emit(event: "llm/adapters-updated"): void;
  inject(services: (keyof Services)[], run: (ctx: Context) => unknown): void;
  effect(setUp: () => () => unknown): void;
}
