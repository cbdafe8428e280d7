// Generated from the Rust source by `UPDATE_GENERATED=1 cargo test generated`. Do not edit.
export type InitializeParams = { protocolVersion: number, config: unknown, };
export type ConfigureParams = { config: unknown, };
export type ListModelsParams = { provider: string, 
/**
 * Do not wait for a first list: the client asks again on `modelsChanged`.
 */
atOnce?: boolean, };
export type ResolveModelParams = { provider: string, model: string, };
export type StreamParams = { system?: string, tools?: readonly unknown[], messages: Array<{ held: [number, number] } | object>, 
/**
 * Keep this request's content as the base for later ones of its session.
 */
hold?: boolean, 
/**
 * The id of the held request that `held` ranges refer to, and that supplies an absent `system` or `tools`.
 */
base?: number, 
/**
 * The route.
 */
provider: string, model: string, reasoningEffort?: string, maxTokens?: number, temperature?: number, stop?: Array<string>, sessionId?: string, purpose?: string, 
/**
 * The DSH session's working directory.
 */
cwd?: string, 
/**
 * The images have been fitted to the model's `imageTarget`, so no CLI will make them smaller.
 */
fittedImages?: boolean, };
export type CancelParams = { id: number, };
export type SessionParams = { sessionId: string, };
export type ChunksParams = { id: number, chunks: Array<Chunk>, };
export type UsageParams = { 
/**
 * With `model`, what the conversation runs on.
 */
provider?: string, model?: string, 
/**
 * Which CLIs may be asked. By default none is.
 */
refresh?: "current" | "all", };
export type SearchParams = { query: string, 
/**
 * With `model`, what the conversation runs on, if that is one of our routes.
 */
provider?: string, model?: string, };
export type Chunk = { "type": "block-start", index: number, blockType: string, } | { "type": "text-delta", index: number, text: string, } | { "type": "reasoning-delta", index: number, text: string, } | { "type": "tool-call-delta", index: number, id: string, name: string, argumentsDelta: string, } | { "type": "block-end", index: number, block: WholeBlock, } | { "type": "usage", usage: Usage, } | { "type": "finish", reason: FinishReason, replayState?: { response: unknown }, };
export type WholeBlock = { "type": "text", text: string, } | { "type": "reasoning", text: string, } | { "type": "tool-call", id: string, name: string, arguments: string, };
export type FinishReason = { "kind": "stop" } | { "kind": "tool-calls" } | { "kind": "max-tokens" } | { "kind": "aborted", failure: Failure, } | { "kind": "error", failure: Failure, };
export type Usage = { 
/**
 * Uncached input only.
 */
inputTokens: number, 
/**
 * Reasoning included.
 */
outputTokens: number, cacheReadTokens: number, cacheWriteTokens: number, reasoningTokens: number, };
export type Failure = { code: Code, 
/**
 * Names the cause and the remedy. It may quote a CLI, so it is shown but never logged.
 */
message: string, status?: number, providerRetryAfterMs?: number, offloadImages?: number, 
/**
 * The limit that a [`Code::Quota`] ran into, as far as the CLI tells.
 */
limit?: Limit, };
export type Limit = { 
/**
 * The vendor's name for it.
 */
name?: string, 
/**
 * When it lifts, in Unix seconds.
 */
resetsAt?: number, };
export type Code = "CONTEXT_WINDOW_EXCEEDED" | "IMAGE_OFFLOAD_REQUIRED" | "REQUEST_TOO_LARGE" | "MISSING_CREDENTIAL" | "QUOTA" | "RATE_LIMIT" | "SERVER" | "TRANSPORT" | "TIMEOUT" | "EMPTY_RESPONSE" | "ABORTED" | "UNKNOWN_MODEL" | "UNSUPPORTED" | "INVALID_REQUEST" | "INVALID_CONFIG" | "CLI_NOT_FOUND" | "PROTOCOL" | "PROVIDER";
export type ModelInfo = { provider: string, id: string, name: string, description?: string, inputModalities: Array<"text" | "image">, context?: { contextWindow: number, }, reasoning?: { efforts: Array<{ id: string, name: string, }>, }, 
/**
 * For the shim. DSH ignores it.
 */
imageTarget?: ImageTarget, 
/**
 * For the shim too: the CLI and the login that the model runs on.
 */
runsOn?: { section: string, account: string, }, };
export type ImageTarget = { maxSide: number, maxBytes: number, };
export type Found = { 
/**
 * The model's summary.
 */
content: string, 
/**
 * Only pages that the vendor's search has named, never addresses from the summary.
 */
sources: Array<{ url: string, title?: string, }>, };
export type UsageReply = { 
/**
 * Only what counts for the model that was named.
 */
current: PlanUsage | null, accounts: Array<PlanUsage>, };
export type PlanUsage = { route: string, title: string, plan: string | null, windows: Array<WindowUsage>, 
/**
 * Whether use is now paid for on top of the plan.
 */
paidExtra: boolean, 
/**
 * The limit that keeps the account from answering.
 */
limit: LimitReached | null, 
/**
 * Why the CLI could not be asked.
 */
error: string | null, 
/**
 * The command that logs it in, if that is the reason.
 */
login: string | null, };
export type WindowUsage = { name: string, 
/**
 * The name in English.
 */
label: string, usedPercent: number | null, 
/**
 * In Unix seconds, as is `asOf`.
 */
resetsAt: number | null, asOf: number, };
export type LimitReached = { name: string | null, label: string | null, resetsAt: number | null, asOf: number, };
export type Login = { route: string, title: string, section: string, 
/**
 * Its key under `accounts`.
 */
account: string | null, state: LoginState, version: string | null, 
/**
 * What is billed.
 */
credential: string | null, 
/**
 * What is wrong, in the state `broken`.
 */
fault: string | null, 
/**
 * The command that makes it ready.
 */
fix: string | null, 
/**
 * `null` where the section cannot choose one.
 */
tier: Tier | null, 
/**
 * The variable that `useApiKey` passes on.
 */
apiKey: string | null, };
export type LoginState = "ready" | "loggedOut" | "missing" | "broken";
export type Tier = "standard" | "fast";
