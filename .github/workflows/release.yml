# Builds and tries every package. For a tag, it also drafts a release and publishes to PyPI and npm.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

env:
  RUST: "1.95"

jobs:
  source:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - name: Check the tag
        if: github.ref_type == 'tag'
        run: test "$GITHUB_REF_NAME" = "v$(jq -r .version package.json)"
      - name: Collect the notices that binaries must carry
        run: |
          cargo install --locked cargo-bundle-licenses
          cargo bundle-licenses --format yaml --output LICENSE-THIRD-PARTY.yml
      - run: pipx run build --sdist
      - run: pipx run build --outdir dist packages/django
      - run: pipx run build --outdir dist packages/sqlalchemy
      - uses: actions/upload-artifact@v4
        with: { name: notices, path: LICENSE-THIRD-PARTY.yml }
      - uses: actions/upload-artifact@v4
        with: { name: release-source, path: dist }

  sqlite:
    needs: source
    strategy:
      matrix:
        include: # Platforms are named as Node.js names them.
          - { runner: ubuntu-24.04, platform: linux-x64 }
          - { runner: ubuntu-24.04-arm, platform: linux-arm64 }
          - { runner: macos-15-intel, platform: darwin-x64 }
          - { runner: macos-15, platform: darwin-arm64 }
          - { runner: windows-2025, platform: win32-x64 }
    runs-on: ${{ matrix.runner }}
    env:
      PLATFORM: ${{ matrix.platform }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v5
        with: { name: notices }
      - run: rustup default "$RUST"
      - name: Build the wheel
        run: pipx run 'cibuildwheel>=3,<4' --output-dir dist
        env:
          CIBW_BUILD: cp310-*
          CIBW_SKIP: "*-musllinux_*"
          CIBW_ARCHS: native
          CIBW_BEFORE_ALL_LINUX: >-
            curl --proto =https -sSf https://sh.rustup.rs | sh -s -- -y --profile minimal --default-toolchain ${{ env.RUST }}
          CIBW_ENVIRONMENT_LINUX: PATH=$HOME/.cargo/bin:$PATH
          MACOSX_DEPLOYMENT_TARGET: "11.0"
      - name: Take its library, which suits old systems too, for npm and for an archive
        run: |
          python -m zipfile --extract dist/*.whl wheel
          mkdir -p "native/$PLATFORM" inlay
          cp wheel/sqlite_inlay/_inlay.* "native/$PLATFORM/inlay.sqlext"
          cp wheel/sqlite_inlay/_inlay.* "inlay/inlay.$SUFFIX"
          cp LICENSE-* inlay
          tar -czf "dist/inlay-sqlite-$PLATFORM.tar.gz" inlay
        env:
          SUFFIX: ${{ runner.os == 'Windows' && 'dll' || runner.os == 'macOS' && 'dylib' || 'so' }}
      - uses: actions/upload-artifact@v4
        with: { name: "native-${{ matrix.platform }}", path: native }
      - uses: actions/upload-artifact@v4
        with: { name: "release-sqlite-${{ matrix.platform }}", path: dist }

  npm:
    needs: sqlite
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v4
        with: { node-version: 24 }
      - uses: actions/download-artifact@v5
        with: { name: notices }
      - uses: actions/download-artifact@v5
        with: { pattern: native-*, merge-multiple: true, path: packages/node/native }
      - run: |
          npm pkg set repository.url="git+$GITHUB_SERVER_URL/$GITHUB_REPOSITORY.git"
          npm pack --ignore-scripts
      - uses: actions/upload-artifact@v4
        with: { name: release-npm, path: "*.tgz" }

  try-sqlite:
    needs: npm
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15-intel, macos-15, windows-2025]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v5
        with: { path: source }
      - uses: actions/setup-node@v4
        with: { node-version: 24 }
      - uses: actions/download-artifact@v5
        with: { name: release-npm }
      - run: |
          npm install ./*.tgz better-sqlite3@12
          cp source/examples/node/search.mjs .
          node search.mjs fox | grep -F '<mark>foxes</mark>'

  debian:
    needs: source
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
        postgres: [15, 16, 17, 18]
    runs-on: ${{ matrix.runner }}
    container: rust:1.95-bookworm
    env:
      MAJOR: ${{ matrix.postgres }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v5
        with: { name: notices }
      - name: Install PostgreSQL
        run: |
          apt-get update && apt-get install -y postgresql-common
          /usr/share/postgresql-common/pgdg/apt.postgresql.org.sh -y
          apt-get install -y "postgresql-$MAJOR" "postgresql-server-dev-$MAJOR"
          rustup component add rustfmt
      - run: make deb PG_CONFIG="/usr/lib/postgresql/$MAJOR/bin/pg_config"
      - name: Try it
        run: |
          apt-get install -y ./dist/*.deb
          cd examples/csv && pg_virtualenv -v "$MAJOR" psql -qAf postgres.sql | grep Typhoon
      - uses: actions/upload-artifact@v4
        with: { name: "release-debian-${{ matrix.postgres }}-${{ matrix.runner }}", path: dist }

  command:
    needs: source
    strategy:
      matrix:
        include:
          - { runner: ubuntu-24.04, platform: linux-x64 }
          - { runner: ubuntu-24.04-arm, platform: linux-arm64 }
    runs-on: ${{ matrix.runner }}
    container: rust:1.95-bookworm
    env:
      PLATFORM: ${{ matrix.platform }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v5
        with: { name: notices }
      - run: |
          make cli DIST=inlay && inlay/bin/inlay --version
          cp LICENSE-* inlay
          tar -czf "inlay-command-$PLATFORM.tar.gz" inlay
      - uses: actions/upload-artifact@v4
        with: { name: "release-command-${{ matrix.platform }}", path: "*.tar.gz" }

  publish:
    if: github.ref_type == 'tag'
    needs: [try-sqlite, debian, command]
    runs-on: ubuntu-24.04
    environment: release
    permissions:
      contents: write
      id-token: write
    steps:
      - uses: actions/download-artifact@v5
        with: { pattern: release-*, merge-multiple: true, path: files }
      - name: Draft the release
        run: |
          (cd files && sha256sum -- *) > SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --notes 'See CHANGELOG.md.' files/* SHA256SUMS
          mkdir dist && cp files/{sqlite,django,sqlalchemy}_inlay-* dist
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
      - uses: pypa/gh-action-pypi-publish@release/v1
      - uses: actions/setup-node@v4
        with: { node-version: 24 }
      - run: npm publish ./files/*.tgz
