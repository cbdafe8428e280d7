npm_env codex-sdk @openai/codex-sdk@0.169.0
