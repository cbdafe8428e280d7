# Without --ignore-scripts, the SDK downloads a runtime of its own from the vendor.
npm_env qoder --ignore-scripts @qoder-ai/qodercli@1.2.11
npm_env qoder-sdk --ignore-scripts @qoder-ai/qoder-agent-sdk@1.0.39
