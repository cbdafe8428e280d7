# A tag such as v1.2.3 builds the npm packages and the wheels, and drafts a GitHub release with them.
# The former go to npm only if the repository has the secret NPM_TOKEN. A manual run only builds them.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  build:
    strategy:
      matrix:
        include:
          - { platform: linux-x64, target: x86_64-unknown-linux-musl, runner: ubuntu-24.04 }
          - { platform: linux-arm64, target: aarch64-unknown-linux-musl, runner: ubuntu-24.04-arm }
          - { platform: darwin-arm64, target: aarch64-apple-darwin, runner: macos-15 }
          - { platform: darwin-x64, target: x86_64-apple-darwin, runner: macos-15-intel }
          - { platform: win32-x64, target: x86_64-pc-windows-msvc, runner: windows-2025 }
    runs-on: ${{ matrix.runner }}
    env:
      TARGET: ${{ matrix.target }}
      CARGO_TARGET_X86_64_PC_WINDOWS_MSVC_RUSTFLAGS: -C target-feature=+crt-static
    steps:
      # The shim is embedded, and a carriage return would break its `#!` line.
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v5
      - run: rustup toolchain install 1.100 --profile minimal --no-self-update --target "$TARGET"
      - run: cargo +1.100 install --locked --path . --bin dsh-llmd --target "$TARGET" --target-dir target --root dist
      - name: Build the wheel
        # The Linux binary is static, so it runs with either C library.
        run: pipx run maturin==1.17.3 build --release --target "$TARGET" --out wheels ${{ runner.os == 'Linux' && '--compatibility manylinux2014 musllinux_1_1' || '' }}
        env:
          RUSTUP_TOOLCHAIN: "1.100"
      - name: Check that the daemon answers
        run: echo '{"jsonrpc":"2.0","id":1,"method":"listProviders"}' | dist/bin/dsh-llmd --stdio | grep claude-code
      - name: Check the version against the tag
        if: github.ref_type == 'tag'
        run: test "$(dist/bin/dsh-llmd --version)" = "dsh-llmd ${GITHUB_REF_NAME#v}"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.platform }}
          path: dist/bin
          if-no-files-found: error
      - uses: actions/upload-artifact@v4
        with:
          name: wheel.${{ strategy.job-index }}
          path: wheels
          if-no-files-found: error

  package:
    needs: build
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v5
        with:
          node-version: 26
      - uses: actions/download-artifact@v5
        with:
          path: binaries
          pattern: "*-*"
      - run: node scripts/pack-npm.mjs binaries dist
      - uses: actions/download-artifact@v5
        with:
          path: dist
          pattern: wheel.*
          merge-multiple: true
      - run: cd dist && sha256sum -- *.tgz *.whl > SHA256SUMS
      - uses: actions/upload-artifact@v4
        with:
          name: packages
          path: dist

  release:
    if: github.ref_type == 'tag' && github.event_name == 'push'
    needs: package
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    env:
      HAS_NPM_TOKEN: ${{ secrets.NPM_TOKEN != '' }}
    steps:
      - uses: actions/setup-node@v5
        with:
          node-version: 26
      - uses: actions/download-artifact@v5
        with:
          name: packages
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --draft --generate-notes ./*.tgz ./*.whl SHA256SUMS
        env:
          GH_TOKEN: ${{ github.token }}
      - name: Publish the binaries, then the plugin that depends on them
        if: env.HAS_NPM_TOKEN == 'true'
        run: |
          registry=$(npm config get registry)
          npm config set "${registry#https:}:_authToken" "$NODE_AUTH_TOKEN"
          case $GITHUB_REF_NAME in *-*) tag=next ;; *) tag=latest ;; esac
          for package in ./dsh-llmd-[a-z]*.tgz ./dsh-llmd-[0-9]*.tgz; do npm publish --tag "$tag" "$package"; done
        env:
          NODE_AUTH_TOKEN: ${{ secrets.NPM_TOKEN }}
