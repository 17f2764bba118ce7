PG_CONFIG ?= pg_config
PROFILE ?= release
DIST ?= dist
CARGO_TARGET_DIR ?= target
export PG_CONFIG

built = $(CARGO_TARGET_DIR)/$(PROFILE:dev=debug)
postgres_feature = pg$(shell $(PG_CONFIG) --version | sed -E 's/^PostgreSQL ([0-9]+).*/\1/')
postgres_cargo = CPATH="$(CURDIR)/scripts/include$(CPATH:%=:%)" PGRX_PG_CONFIG_PATH="$$(command -v $(PG_CONFIG))" cargo
postgres_package = -p inlay-postgres --no-default-features --features $(postgres_feature)

.PHONY: sqlite postgres install-postgres

sqlite:
	cargo build --profile $(PROFILE) -p inlay-sqlite
	install -D $(built)/libinlay_sqlite.so $(DIST)/inlay.so

postgres:
	$(postgres_cargo) build --profile $(PROFILE) $(postgres_package)

install-postgres: postgres
	install -D $(built)/libinlay_postgres.so "$(DESTDIR)$$($(PG_CONFIG) --pkglibdir)/inlay.so"
	install -D -m 644 -t "$(DESTDIR)$$($(PG_CONFIG) --sharedir)/extension" sql/inlay.control sql/inlay--*.sql
