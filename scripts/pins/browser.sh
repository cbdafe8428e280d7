npm_env playwright playwright-core@1.66.1
command -v chromium-browser >/dev/null || command -v google-chrome >/dev/null || need_program chromium chromium
