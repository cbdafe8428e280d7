# The same DSH on a later LLM service, which calls `prepareCall`.
dsh_env dsh-next "'@deepseek-ai/dsh-llm': 0.1.1-rc.2" \
  "'@deepseek-ai/dsh-attachment': 0.1.0-rc.8" "'@deepseek-ai/dsh-brand': 0.1.0-rc.8" \
  "'@deepseek-ai/dsh-invariants': 0.1.0-rc.8" "'@deepseek-ai/dsh-timeout': 0.1.0-rc.8"
