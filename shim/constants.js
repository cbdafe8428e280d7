// Generated from the Rust source by `UPDATE_GENERATED=1 cargo test generated`. Do not edit.
export const PROTOCOL_VERSION = 1
export const MAX_LINE_BYTES = 268435456
export const MAX_HELD_SESSIONS = 256
export const NOT_HELD = -32001
export const RETRY_POLICY = {"mode":"normal","maxRetries":5,"retryableCodes":["EMPTY_RESPONSE","RATE_LIMIT","SERVER","TIMEOUT","TRANSPORT"],"initialDelayMs":500,"maxDelayMs":604860000,"jitterRatio":0.1}
export const ROUTES = [
  {"id":"claude-code","name":"Claude Code","section":"claudeCode"},
  {"id":"codex","name":"Codex","section":"codex"},
  {"id":"copilot","name":"GitHub Copilot","section":"copilot"},
  {"id":"opencode-local","name":"OpenCode","section":"opencode"},
  {"id":"qoder","name":"Qoder","section":"qoder"},
  {"id":"qoder-byok","name":"Qoder (your models)","section":"qoder"},
  {"id":"agent-virtualization","name":"Agent Virtualization","section":"agents"},
]
