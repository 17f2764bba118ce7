#!/bin/sh
# Installs the Debian packages that the given jobs need and this machine lacks, or else names them.
# Usage: require.sh [sqlite] [demo] [postgres] [deb] [cli] [test] [venv] [bench] [lint] [node] [ruby] [rubocop] [browser] [chromium] [firefox] [tools] [arm]
set -eu

missing=
has() { command -v "$1" >/dev/null; }
need() { missing="$missing $*"; }

loads_extensions() { "$1" -c 'import sqlite3; sqlite3.Connection.load_extension' 2>/dev/null; }

has_libclang() {
    [ -n "${LIBCLANG_PATH:-}" ] || [ "$(uname)" != Linux ] ||
        find /usr/lib*/ -maxdepth 3 -name 'libclang*.so*' ! -name '*-cpp*' 2>/dev/null | grep -q .
}

# Whether the folder that pg_config gives for an option holds a file.
postgres_has() {
    [ -e "$("${PG_CONFIG:-pg_config}" "$1" 2>/dev/null)/$2" ]
}

postgres_major() {
    "${PG_CONFIG:-pg_config}" --version 2>/dev/null | sed -E 's/^[^0-9]*([0-9]+).*/\1/'
}

need_postgres() {
    if [ "${PG_CONFIG:-pg_config}" != pg_config ] && ! has "$PG_CONFIG"; then
        echo "PG_CONFIG is $PG_CONFIG, which is not a program" >&2
        exit 1
    fi
    version=$(postgres_major)
    has_libclang || need libclang-dev
    has clang || need clang
    postgres_has --includedir-server postgres.h || need "postgresql-server-dev-${version:-all}"
    postgres_has --bindir initdb || need "postgresql${version:+-$version}"
}

has cargo || { echo "Rust is missing: see https://rustup.rs" >&2 && exit 1; }
has cc || need gcc libc6-dev
for job; do
    case $job in
    sqlite) ;;
    demo) has sqlite3 || need sqlite3 ;;
    postgres) need_postgres ;;
    deb) has dpkg-shlibdeps || need dpkg-dev ;;
    cli)
        has_libclang || need libclang-dev
        pkg-config --exists sqlite3 libpq openssl 2>/dev/null || need pkg-config libsqlite3-dev libpq-dev libssl-dev
        ;;
    test)
        loads_extensions python3 || loads_extensions /usr/bin/python3 || need python3
        has openssl || need openssl
        ;;
    venv) "${PYTHON:-/usr/bin/python3}" -c 'import ensurepip' 2>/dev/null || need python3-venv ;;
    node)
        has npm || need nodejs npm
        has c++ || need g++
        ;;
    ruby) ruby -ractive_record -rrails -rsqlite3 -rpg -e '' 2>/dev/null || need ruby ruby-activerecord ruby-railties ruby-sqlite3 ruby-pg ;;
    rubocop) has rubocop || need rubocop ;;
    bench) has python3 || need python3 ;;
    browser)
        has clang || need clang
        has llvm-ar || need llvm
        has npm || need nodejs npm
        ;;
    chromium) [ -n "${CHROMIUM:-}" ] || has chromium || need chromium ;;
    firefox) [ -n "${FIREFOX:-}" ] || has firefox-esr || need firefox-esr ;;
    tools)
        has pgbouncer || [ -x /usr/sbin/pgbouncer ] || need pgbouncer
        postgres_has --pkglibdir pg_repack.so || need "postgresql-$(postgres_major)-repack"
        ;;
    arm)
        has qemu-aarch64 || need qemu-user
        has aarch64-linux-gnu-gcc || need gcc-aarch64-linux-gnu
        [ -e /usr/aarch64-linux-gnu/lib/libc.so ] || need libc6-dev-arm64-cross
        ;;
    lint) has shellcheck || need shellcheck ;;
    *) echo "unknown job: $job" >&2 && exit 2 ;;
    esac
done
[ -n "$missing" ] || exit 0

sudo=sudo
[ "$(id -u)" != 0 ] || sudo=
if ! has apt-get || { [ -n "$sudo" ] && ! sudo -n true 2>/dev/null; }; then
    echo "Some tools are missing. On Debian or Ubuntu: sudo apt-get install$missing" >&2
    exit 1
fi
echo "Installing$missing" >&2
$sudo apt-get update -qq
# shellcheck disable=SC2086 # A list of words.
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends $missing
