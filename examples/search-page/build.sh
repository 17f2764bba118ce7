#!/bin/sh
# Lays the search page out in a folder, with a snapshot of the articles that a SQL file creates.
# Usage: build.sh DIST FOLDER ARTICLES.sql
set -eu
dist=$1 folder=$2 articles=$3
here=$(dirname "$0")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

mkdir -p "$folder/inlay"
cp "$here/index.html" "$here"/*.js "$here/style.css" "$folder"
cp "$here"/../../browser/dist/* "$folder/inlay"

sqlite3 -bail "$work/source.db" < "$articles"
sqlite3 -bail -cmd ".load '$dist/inlay'" "$work/source.db" \
    "SELECT inlay_create('articles_search', 'articles', 'title^3, body, topic value')" > /dev/null
"$dist/bin/inlay" snapshot build "$work/source.db" articles_search "$work/store"
"$dist/bin/inlay" snapshot pull "$work/store" "$folder/articles.db" --channel staging
