# Shared by the scripts in this folder: fetches pinned programs into .tools/.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
tools=$root/.tools
# If set, npm_env and pip_env take the newest release in place of the pinned one.
newest=
cd "$root"

say() { printf '\n== %s\n' "$*" >&2; }
die() { printf '%s\n' "$*" >&2; exit 1; }

# conda_env NAME SPEC...: installs conda-forge packages into .tools/NAME.
conda_env() {
  local name=$1 conda
  shift
  [ "$(cat "$tools/$name/.pin" 2>/dev/null)" = "$*" ] && return
  conda=$(command -v micromamba || command -v mamba || command -v conda) || return 1
  say "Fetching $* from conda-forge"
  rm -rf "${tools:?}/$name"
  "$conda" create -y -q -p "$tools/$name" --override-channels -c conda-forge "$@" >&2 && echo "$*" >"$tools/$name/.pin"
}

need_node() {
  node -e 'process.exit(parseInt(process.versions.node) >= 26 ? 0 : 1)' 2>/dev/null ||
    die "The scripts and tests need Node 26 or newer. Install it from https://nodejs.org."
}

# need_program NAME PACKAGE: installs a Debian package where that is possible, else says what is missing.
need_program() {
  PATH=$PATH:/usr/sbin:/sbin command -v "$1" >/dev/null && return
  [ "$(id -u)" = 0 ] && command -v apt-get >/dev/null || die "The tests need \`$1\`. Install the package $2."
  say "Installing $2"
  apt-get update -q >&2 && apt-get install -y -q "$2" >&2
}

need_sandbox() {
  [ "$(uname)" = Linux ] || return 0
  need_program ip iproute2
  need_program ps procps
  # DSH's `bash` tool refuses to run without it.
  need_program bwrap bubblewrap
}

# npm_env NAME [FLAG] PACKAGE@VERSION...: installs npm packages into .tools/NAME.
npm_env() {
  local name=$1
  shift
  [ -z "$newest" ] || set -- "${@/%@[0-9]*/@latest}"
  [ "$(cat "$tools/$name/.pin" 2>/dev/null)" = "$*" ] && return
  need_sandbox
  say "Fetching $*"
  rm -rf "${tools:?}/$name"
  mkdir -p "$tools/$name"
  npm install --prefix "$tools/$name" --ignore-scripts --no-audit --no-fund --loglevel=error "$@" >&2
  # Install scripts are the vendors' code too, and some run the CLI.
  [ "$1" = --ignore-scripts ] || scripts/offline npm rebuild --prefix "$tools/$name" --loglevel=error >&2
  echo "$*" >"$tools/$name/.pin"
}

# pip_env NAME PACKAGE==VERSION...: installs wheels into the virtual environment .tools/NAME.
pip_env() {
  local name=$1
  shift
  [ -z "$newest" ] || set -- --pre "${@%==*}"
  [ "$(cat "$tools/$name/.pin" 2>/dev/null)" = "$*" ] && return
  say "Fetching $*"
  python3 -m venv --clear "$tools/$name" || die "DSH's wheel needs Python 3.10 or newer, with its venv module."
  "$tools/$name/bin/pip" install --quiet --disable-pip-version-check --only-binary=:all: "$@" >&2
  echo "$*" >"$tools/$name/.pin"
}

dsh_wheels=(deepseek-harness-runtime-bin==0.2.1rc2 deepseek-harness-sdk==0.2.1rc2)

need_dsh() {
  need_sandbox
  npm_env pnpm pnpm@12.32.0
  pip_env dsh "${dsh_wheels[@]}"
  # The scripted model checks schemas and measures images with these.
  npm_env model --ignore-scripts ajv@8.21.0 image-size@2.4.0
}

need_claude() { npm_env claude @anthropic-ai/claude-code@2.1.358; }

need_linters() {
  # DSH's page has React 18.
  npm_env lint typescript@7.1.2 @types/react@18.3.33 @types/node@26.6.13 oxlint@1.101.0 oxfmt@0.86.0
  # The shim runs on the Node that is built into DSH, so it is checked against that one's types too.
  npm_env dsh-node-types @types/node@24.19.5
}
