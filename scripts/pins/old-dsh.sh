pip_env dsh-0.1.5 deepseek-harness-runtime-bin==0.1.5rc1
# This one is on npm, where it installs only with the overrides in scripts/pins/dsh-0.1.0/.
old_dsh=$(cat scripts/pins/dsh-0.1.0/* | cksum)
if [ "$(cat "$tools/dsh-0.1.0/.pin" 2>/dev/null)" != "$old_dsh" ]; then
  say "Fetching DSH 0.1.0"
  rm -rf "${tools:?}/dsh-0.1.0"
  cp -R scripts/pins/dsh-0.1.0 "$tools"
  (cd "$tools/dsh-0.1.0" && "$tools/pnpm/node_modules/.bin/pnpm" install --no-frozen-lockfile --reporter=silent >&2)
  echo "$old_dsh" >"$tools/dsh-0.1.0/.pin"
fi
