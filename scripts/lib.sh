# Shared by the scripts in this folder: finds Node and fetches pinned programs into .tools/.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
tools=$root/.tools
cd "$root"

say() { printf '\n== %s\n' "$*" >&2; }
die() { printf '%s\n' "$*" >&2; exit 1; }

node_is_recent() { node -e 'process.exit(parseInt(process.versions.node) >= 22 ? 0 : 1)' 2>/dev/null; }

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
  node_is_recent && return
  conda_env node nodejs=24 ||
    die "DSH needs Node 22 or newer. Install it (https://nodejs.org), or install micromamba and this script fetches it."
  PATH=$tools/node/bin:$PATH
}

# npm_env NAME [FLAG] PACKAGE@VERSION...: installs npm packages into .tools/NAME.
npm_env() {
  local name=$1
  shift
  [ "$(cat "$tools/$name/.pin" 2>/dev/null)" = "$*" ] && return
  say "Fetching $*"
  rm -rf "${tools:?}/$name"
  mkdir -p "$tools/$name"
  npm install --prefix "$tools/$name" --ignore-scripts --no-audit --no-fund --loglevel=error "$@" >&2
  # Install scripts are the vendors' code too, and some run the CLI.
  [ "$1" = --ignore-scripts ] || scripts/offline npm rebuild --prefix "$tools/$name" --loglevel=error >&2
  echo "$*" >"$tools/$name/.pin"
}

# dsh_env NAME [OVERRIDE ...]: installs the pinned DSH into .tools/NAME, with further lines of pnpm `overrides`.
dsh_env() {
  local name=$1 pin override
  shift
  npm_env pnpm pnpm@12.31.0
  pin=$(cat scripts/pins/dsh/* | cksum)$*
  [ "$(cat "$tools/$name/.pin" 2>/dev/null)" = "$pin" ] && return
  say "Fetching DSH $*"
  mkdir -p "$tools/$name"
  cp scripts/pins/dsh/* "$tools/$name"
  for override; do echo "  $override" >>"$tools/$name/pnpm-workspace.yaml"; done
  (cd "$tools/$name" && "$tools/pnpm/node_modules/.bin/pnpm" install --no-frozen-lockfile --reporter=silent >&2)
  echo "$pin" >"$tools/$name/.pin"
}

need_dsh() { dsh_env dsh; }

need_claude() { npm_env claude @anthropic-ai/claude-code@2.1.358; }

need_linters() { npm_env lint typescript@7.1.2 @types/node@22.20.8 oxlint@1.100.0; }
