npm_env codex @openai/codex@0.177.4
