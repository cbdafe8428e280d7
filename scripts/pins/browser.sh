npm_env playwright playwright-core@1.64.1
if ! command -v chromium >/dev/null && ! command -v chromium-browser >/dev/null && ! command -v google-chrome >/dev/null; then
  [ "$(id -u)" = 0 ] && command -v apt-get >/dev/null || die "The test of DSH's web UI needs Chromium or Chrome on PATH. Install one."
  say "Installing Chromium"
  apt-get update -q >&2 && apt-get install -y -q chromium >&2
fi
