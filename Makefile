PG_CONFIG ?= pg_config
PROFILE ?= release
DIST ?= dist
FUZZ_SECONDS ?= 600
CARGO_TARGET_DIR ?= target
WASM_CARGO ?= cargo
export PG_CONFIG

built = $(CARGO_TARGET_DIR)/$(PROFILE:dev=debug)
postgres_feature = pg$$($(PG_CONFIG) --version | sed -E 's/^PostgreSQL ([0-9]+).*/\1/')
postgres_cargo = CPATH="$(CURDIR)/scripts/include$(CPATH:%=:%)" \
	PGRX_PG_CONFIG_PATH="$$(command -v $(PG_CONFIG))" cargo
postgres_package = -p inlay-postgres --no-default-features --features $(postgres_feature)
fuzzing = -max_total_time=$(FUZZ_SECONDS) -timeout=20
# Only the copying runs as root, and only where it must.
as_owner = $$([ -n "$(DESTDIR)" ] || [ -w "$$($(PG_CONFIG) --pkglibdir)" ] || echo sudo)

.PHONY: sqlite postgres install-postgres cli demo browser search-page test test-browser bench fuzz lint lint-browser

sqlite:
	@scripts/require.sh sqlite
	cargo build --profile $(PROFILE) -p inlay-sqlite
	install -D $(built)/libinlay_sqlite.so "$(DIST)/inlay.so"

postgres:
	@scripts/require.sh postgres
	$(postgres_cargo) build --profile $(PROFILE) $(postgres_package)

install-postgres: postgres
	$(as_owner) install -D $(built)/libinlay_postgres.so "$(DESTDIR)$$($(PG_CONFIG) --pkglibdir)/inlay.so"
	$(as_owner) install -D -m 644 -t "$(DESTDIR)$$($(PG_CONFIG) --sharedir)/extension" sql/inlay.control sql/inlay--*.sql

cli:
	@scripts/require.sh cli
	cargo build --profile $(PROFILE) -p inlay-cli
	install -D $(built)/inlay "$(DIST)/bin/inlay"

demo: sqlite
	@scripts/require.sh demo
	@sqlite3 -bail -cmd ".load '$(DIST)/inlay'" :memory: < examples/demo.sql

browser/node_modules: browser/package-lock.json
	@scripts/require.sh browser
	cd browser && npm ci --no-audit --no-fund && touch node_modules

# From its own folder, whose .cargo/config.toml sets the target.
browser: browser/node_modules
	@scripts/require.sh browser
	cd browser && CARGO_TARGET_DIR="$(abspath $(CARGO_TARGET_DIR))" $(WASM_CARGO) build --profile browser && npm run build
	install -m 644 $(CARGO_TARGET_DIR)/wasm32-unknown-unknown/browser/inlay_browser.wasm browser/dist/inlay.wasm

search-page: browser sqlite cli
	@scripts/require.sh demo
	examples/search-page/build.sh "$(DIST)" "$(DIST)/search-page" examples/articles.sql

test-browser: browser
	@scripts/require.sh demo chromium
	$(MAKE) sqlite cli PROFILE=dev DIST=$(CARGO_TARGET_DIR)/dist
	cd browser && DIST=$(CARGO_TARGET_DIR)/dist npm test

# ARGS goes to `cargo test`: make test ARGS="--test both search"
test:
	@scripts/require.sh demo postgres cli test
	cargo build -p inlay-sqlite
	$(postgres_cargo) build $(postgres_package)
	cargo test --no-fail-fast -p inlay-core -p inlay-fuzz -p inlay-tests $(ARGS)

# make bench ARGS="--help"
bench:
	@scripts/require.sh postgres cli bench
	cargo run --release -p inlay-bench -- $(if $(DATA),--data "$(DATA)") $(ARGS)

# Sanitizers are unstable, so RUSTC_BOOTSTRAP lets a stable toolchain use them.
fuzz:
	@cargo fuzz --version >/dev/null 2>&1 || cargo install --locked cargo-fuzz
	RUSTC_BOOTSTRAP=1 cargo fuzz run --features targets segment -- $(fuzzing) -max_len=400 -len_control=0
	RUSTC_BOOTSTRAP=1 cargo fuzz run --features targets query -- $(fuzzing) -max_len=600 -dict=fuzz/query.dict

lint:
	@scripts/require.sh postgres cli lint
	cargo fmt --all --check
	cargo clippy --workspace --exclude inlay-postgres --all-targets --features inlay-fuzz/targets -- -D warnings
	$(postgres_cargo) clippy $(postgres_package) -- -D warnings
	shellcheck .ci/run scripts/*.sh examples/*/*.sh

lint-browser: browser/node_modules
	cd browser && CARGO_TARGET_DIR="$(abspath $(CARGO_TARGET_DIR))" $(WASM_CARGO) clippy --profile browser -- -D warnings && npm run lint
