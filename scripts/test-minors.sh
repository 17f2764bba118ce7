#!/bin/bash
# Builds the extension once for each major release of PostgreSQL that is given, and runs that library
# on the oldest and the newest minor release, under the tests that docs/postgres-internals.md names.
# Usage: test-minors.sh MAJOR..., with the tests that need ICU in ICU_TESTS.
set -euo pipefail
cd "$(dirname "$0")/.."

# The last cell of each row of the page's table holds tests, or modules of them, in backquotes.
# shellcheck disable=SC2016 # Nothing here is to be expanded.
mapfile -t tests < <(sed -n 's/^|.*| \(`.*`\) |$/\1/p' docs/postgres-internals.md | grep -oE '[a-z_]+::[a-z_]*' | sort -u)
cargo_test=(cargo test -p inlay-core -p inlay-fuzz -p inlay-tests --test postgres --)
listed=$("${cargo_test[@]}" --list)
for test in "${tests[@]}"; do
    grep -q "^$test" <<<"$listed" || { echo "docs/postgres-internals.md names $test, which is no test" >&2 && exit 1; }
done

built=$(mktemp -d)
trap 'rm -rf "$built"' EXIT
own=${PG_CONFIG:-pg_config}
for major; do
    oldest=$(scripts/conda-postgres.sh oldest "$major")
    newest=$(scripts/conda-postgres.sh newest "$major")
    # The machine's own PostgreSQL joins those of its major release, and pgrx is built for it already.
    servers=("$newest" "$oldest")
    if [[ $("$own" --version) == "PostgreSQL $major."* && $own != "$newest" ]]; then
        servers=("$own" "${servers[@]}")
    fi
    make install-postgres PROFILE=dev PG_CONFIG="${servers[0]}" DESTDIR="$built/$major"
    for server in "${servers[@]}"; do
        printf '\n== Built on %s, run on %s\n' "$("${servers[0]}" --version)" "$("$server" --version)"
        scripts/layouts.sh "${servers[0]}" "$server"
        skipped=()
        if ! grep -q 'define USE_ICU' "$("$server" --includedir-server)/pg_config.h"; then
            echo "This PostgreSQL lacks ICU, so these tests are left out: $ICU_TESTS"
            for test in $ICU_TESTS; do skipped+=(--skip "$test"); done
        fi
        PG_CONFIG=$server INLAY_POSTGRES_EXTENSION=$built/$major "${cargo_test[@]}" --quiet "${skipped[@]}" "${tests[@]}"
    done
done
