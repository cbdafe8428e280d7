npm_env codex @openai/codex@0.183.0
