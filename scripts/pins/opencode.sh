npm_env opencode2 @opencode/cli@2.2.5
npm_env opencode1 opencode-ai@1.19.6
