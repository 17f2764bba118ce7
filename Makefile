PG_CONFIG ?= pg_config
PROFILE ?= release
DIST ?= dist
FUZZ_SECONDS ?= 600
CARGO_TARGET_DIR ?= target
WASM_CARGO ?= cargo
MAJORS ?= 15 16 17 18
# Headers that conda-forge's PostgreSQL lacks. pgrx is built again whenever this path changes.
EXTRA_HEADERS ?= $(CURDIR)/scripts/include
# The tests need one that loads SQLite extensions.
PYTHON ?= /usr/bin/python3
export PG_CONFIG PYTHON

built = $(CARGO_TARGET_DIR)/$(PROFILE:dev=debug)
postgres_major = $$($(PG_CONFIG) --version | sed -E 's/^PostgreSQL ([0-9]+).*/\1/')
postgres_cargo = CPATH="$(EXTRA_HEADERS)$(CPATH:%=:%)" \
	PGRX_PG_CONFIG_PATH="$$(command -v $(PG_CONFIG))" cargo
postgres_package = -p inlay-postgres --no-default-features --features pg$(postgres_major)
# Named by its contents, since in a new clone every file looks changed.
venv := $(abspath $(CARGO_TARGET_DIR))/python-$(firstword $(shell cksum tests/requirements.txt))
clippy = cargo clippy --workspace --exclude inlay-postgres --features inlay-fuzz/targets
fuzzing = -max_total_time=$(FUZZ_SECONDS) -timeout=20
# conda-forge builds PostgreSQL 15 and 16 without ICU, which these tests need.
icu_tests = backfill::a_backfill_follows_the_order fields::ilike dumps::a_backfill_starts_over fields::keys_come_back \
	plans::text_keys_break_ties policies::a_loose_collation production::columns_keep_their_collations shards::shards_answer
has_icu = $(shell grep 'define USE_ICU' "$$($(PG_CONFIG) --includedir-server)/pg_config.h")
arm_built = $(CARGO_TARGET_DIR)/arm/aarch64-unknown-linux-gnu/$(PROFILE:dev=debug)
# The tests take the extension from here, since what they build themselves is for this machine.
arm_extension = $(abspath $(CARGO_TARGET_DIR))/dist/arm/inlay.so
# These hold a process to little address space. Under qemu the limit falls on the emulator's memory too.
not_under_qemu = memory::a_build_goes_on_in_the_memory memory::nothing_aborts_under_any_limit
sqlite_cases = --test both --test sqlite -- --skip ::postgres --skip on_postgres
# Only the copying runs as root, and only where it must.
as_owner = $$([ -n "$(DESTDIR)" ] || [ -w "$$($(PG_CONFIG) --pkglibdir)" ] || echo sudo)

.PHONY: sqlite sqlite-arm postgres install-postgres deb cli demo browser search-page
.PHONY: test test-sqlite test-postgres test-minors test-tools test-arm test-arm-quick test-browser test-packages bench fuzz
.PHONY: lint lint-postgres lint-arm lint-browser lint-python lint-project

sqlite:
	@scripts/require.sh sqlite
	cargo build --profile $(PROFILE) -p inlay-sqlite
	install -D $(built)/libinlay_sqlite.so "$(DIST)/inlay.so"

# For 64-bit Arm Linux, from an x86-64 machine. On Arm itself, `make sqlite` does it.
sqlite-arm:
	@scripts/require.sh arm
	scripts/arm-cargo.sh build --profile $(PROFILE) -p inlay-sqlite
	install -D $(arm_built)/libinlay_sqlite.so "$(DIST)/arm/inlay.so"

postgres:
	@scripts/require.sh postgres
	$(postgres_cargo) build --profile $(PROFILE) $(postgres_package)

install-postgres: postgres
	$(as_owner) install -D $(built)/libinlay_postgres.so "$(DESTDIR)$$($(PG_CONFIG) --pkglibdir)/inlay.so"
	$(as_owner) install -D -m 644 -t "$(DESTDIR)$$($(PG_CONFIG) --sharedir)/extension" sql/inlay.control sql/inlay--*.sql

deb:
	@scripts/require.sh postgres deb
	root=$$(mktemp -d) && trap 'rm -rf "$$root"' EXIT && $(MAKE) install-postgres DESTDIR="$$root" && \
		packages/debian/build.sh "$$root" $(postgres_major) "$(DIST)"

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
	@scripts/require.sh demo chromium firefox
	$(MAKE) sqlite cli PROFILE=dev DIST=$(CARGO_TARGET_DIR)/dist
	cd browser && DIST=$(CARGO_TARGET_DIR)/dist npm test

# ARGS goes to `cargo test`: make test ARGS="--test both search"
test:
	@scripts/require.sh demo postgres cli test
	cargo build -p inlay-sqlite
	$(postgres_cargo) build $(postgres_package)
	cargo test --no-fail-fast -p inlay-core -p inlay-fuzz -p inlay-tests -p sqlite3ext-sys $(ARGS)

# These two leave out the other host's half of the cases, for a run on another release of one host.
test-sqlite:
	$(MAKE) test ARGS="$(sqlite_cases) $(ARGS)"

test-postgres:
	$(if $(has_icu),,@echo "This PostgreSQL lacks ICU, so these tests are left out: $(icu_tests)")
	$(MAKE) test ARGS="--test both --test postgres -- --skip ::sqlite --skip on_sqlite \
		$(if $(has_icu),,$(icu_tests:%=--skip %)) $(ARGS)"

# Checks docs/postgres-internals.md on the oldest and the newest minor release of each major one.
test-minors:
	@scripts/require.sh postgres cli test
	ICU_TESTS="$(icu_tests)" scripts/test-minors.sh $(MAJORS)

# Runs pg_repack, PgBouncer, and pg_upgrade. Both ends of that come from one source: 18.6 cannot take
# the tables of 15.20, which is the later release.
test-tools:
	@scripts/require.sh postgres
	@scripts/require.sh tools
	old=$$(scripts/conda-postgres.sh newest 15) && new=$$(scripts/conda-postgres.sh newest 18) && \
		INLAY_OLD_PG_CONFIG="$$old" INLAY_NEW_PG_CONFIG="$$new" $(MAKE) test ARGS="--test tools $(ARGS)"

# Under qemu: the core's tests, and the cases of SQLite. The command and PostgreSQL, where a case
# uses them, are this machine's.
test-arm: test-arm-quick
	@scripts/require.sh postgres cli test
	scripts/arm-cargo.sh test -p inlay-core --lib -- $(ARGS)
	scripts/arm-cargo.sh test -p inlay-tests --test core -- $(ARGS)
	@echo "These tests cannot run under qemu, and are left out: $(not_under_qemu)"
	INLAY_SQLITE_EXTENSION="$(arm_extension)" scripts/arm-cargo.sh test --no-fail-fast -p inlay-tests \
		$(sqlite_cases) $(not_under_qemu:%=--skip %) $(ARGS)

# The unit tests of the kernels, vectors and stored bytes; and an index that Arm and this machine each
# write, compared byte for byte and score for score.
test-arm-quick:
	@scripts/require.sh demo cli
	$(MAKE) sqlite-arm PROFILE=dev DIST=$(CARGO_TARGET_DIR)/dist
	scripts/arm-cargo.sh test -p inlay-core --lib -- common:: storage:: fast_path
	INLAY_ARM_SHELL="$$(scripts/arm-tools.sh)/bin/sqlite3" INLAY_ARM_EXTENSION="$(arm_extension)" \
		cargo test -p inlay-tests --test arm

# Installs each package outside the checkout, and runs the applications in examples/ on it.
test-packages: $(venv)/ready
	@scripts/require.sh deb node ruby chromium
	INLAY_PYTHON_TOOLS="$(venv)" $(MAKE) test ARGS="--test packages $(ARGS)"

# The frameworks that the packages and examples use, and the tools that check them.
$(venv)/ready:
	@scripts/require.sh test venv
	$(PYTHON) -m venv --clear "$(venv)"
	"$(venv)/bin/pip" install --quiet -r tests/requirements.txt
	touch $@

# make bench ARGS="--help"
bench:
	@scripts/require.sh postgres cli bench
	cargo run --release -p inlay-bench -- $(if $(DATA),--data "$(DATA)") $(ARGS)

# Sanitizers are unstable, so RUSTC_BOOTSTRAP lets a stable toolchain use them.
fuzz:
	@cargo fuzz --version >/dev/null 2>&1 || cargo install --locked cargo-fuzz
	RUSTC_BOOTSTRAP=1 cargo fuzz run --features targets segment -- $(fuzzing) -max_len=400 -len_control=0
	RUSTC_BOOTSTRAP=1 cargo fuzz run --features targets query -- $(fuzzing) -max_len=600 -dict=fuzz/query.dict
	RUSTC_BOOTSTRAP=1 cargo fuzz run --features targets languages -- $(fuzzing) -max_len=600 -dict=fuzz/query.dict
	RUSTC_BOOTSTRAP=1 cargo fuzz run --features targets fields -- $(fuzzing) -max_len=600 -dict=fuzz/fields.dict

lint: lint-postgres
	@scripts/require.sh cli lint rubocop
	cargo fmt --all --check
	$(clippy) --all-targets -- -D warnings
	$(clippy) --test packages --test tools --test arm -- -D warnings
	shellcheck .ci/run scripts/*.sh examples/*/*.sh packages/*/*.sh
	cd examples/rails && rubocop --cache false

# Some of the adapter's code is compiled for only one major release.
lint-postgres:
	@scripts/require.sh postgres lint
	$(postgres_cargo) clippy $(postgres_package) -- -D warnings

# The NEON kernels are compiled only for Arm, and there C's `char` is unsigned.
lint-arm:
	@scripts/require.sh arm
	scripts/arm-cargo.sh clippy -p inlay-core -p inlay-sqlite -- -D warnings

lint-browser: browser/node_modules
	cd browser && CARGO_TARGET_DIR="$(abspath $(CARGO_TARGET_DIR))" $(WASM_CARGO) clippy --profile browser -- -D warnings && npm run lint

lint-python: $(venv)/ready
	"$(venv)/bin/ruff" format --no-cache --check $$(git ls-files '*.py')
	"$(venv)/bin/ruff" check --no-cache
	"$(venv)/bin/mypy" --cache-dir "$(venv)/mypy" benches examples packages/python packages/django packages/sqlalchemy

# Needs cargo-deny, cargo-machete and actionlint.
lint-project:
	cargo deny --locked check licenses sources
	cargo machete
	actionlint
