npm_env toml smol-toml@1.9.1
