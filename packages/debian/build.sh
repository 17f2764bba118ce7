#!/bin/sh
# Packs an installation of the PostgreSQL extension as postgresql-MAJOR-inlay. `make deb` runs it.
# Usage: build.sh STAGED_ROOT MAJOR OUTPUT_FOLDER
set -eu
umask 022

root=$1 major=$2 output=$3
package=postgresql-$major-inlay
library=$root/usr/lib/postgresql/$major/lib/inlay.so
if [ ! -e "$library" ]; then
    echo "This PostgreSQL is not Debian's; set PG_CONFIG=/usr/lib/postgresql/$major/bin/pg_config" >&2
    exit 1
fi
strip --strip-unneeded "$library"
chmod 644 "$library"

documents=$root/usr/share/doc/$package
install -D -m 644 -t "$documents" README.md CHANGELOG.md
install -D -m 644 -t "$documents/docs" docs/*
install -D -m 644 -t "$documents/sql" sql/shards.sql sql/managed.sql
cat LICENSE-* > "$documents/copyright"

# dpkg-shlibdeps wants to run in a source package.
mkdir "$root/debian"
touch "$root/debian/control"
libraries=$(cd "$root" && dpkg-shlibdeps -O "$library")
rm -r "$root/debian"

size=$(du -sk "$root" | cut -f 1)
mkdir "$root/DEBIAN"
(cd "$root" && find usr -type f -exec md5sum {} + > DEBIAN/md5sums)
cat > "$root/DEBIAN/control" <<END
Package: $package
Version: $(sed -n "s/^default_version = '\(.*\)'/\1/p" sql/inlay.control)
Architecture: $(dpkg --print-architecture)
Maintainer: The Inlay authors
Installed-Size: $size
Depends: postgresql-$major, ${libraries#shlibs:Depends=}
Section: database
Priority: optional
Description: ranked full-text search inside PostgreSQL $major
 Inlay gives BM25 ranking, autocomplete and hybrid search in plain SQL, kept
 current by triggers. Run CREATE EXTENSION inlay; no restart is needed.
END
chmod -R u=rwX,go=rX "$root"
mkdir -p "$output"
dpkg-deb --root-owner-group --build "$root" "$output"
