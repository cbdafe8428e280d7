npm_env copilot @github/copilot@1.0.102
# For its schemas.
npm_env copilot-sdk --ignore-scripts @github/copilot-sdk@1.0.34
# The made-up GitHub needs a certificate.
need_program openssl openssl
