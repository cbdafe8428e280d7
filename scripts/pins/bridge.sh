# The plugin that the bridge driver replaces. It is unpacked, not installed: tests/e2e/support/old-adapter.mjs stubs its
# dependency `agent-virtualization`.
old_adapter=dsh-llm-agent-virtualization@0.2.3
if [ "$(cat "$tools/old-adapter/.pin" 2>/dev/null)" != "$old_adapter" ]; then
  say "Fetching $old_adapter"
  rm -rf "${tools:?}/old-adapter"
  mkdir -p "$tools/old-adapter"
  (cd "$tools/old-adapter" && tar -xzf "$(npm pack --loglevel=error "$old_adapter")")
  echo "$old_adapter" >"$tools/old-adapter/.pin"
fi
