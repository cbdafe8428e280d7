npm_env claude-sdk --ignore-scripts --omit=optional @anthropic-ai/claude-agent-sdk@0.3.359
