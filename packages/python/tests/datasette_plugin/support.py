"""Sample databases, and Datasette over them.

With the package and tests/requirements.txt installed, run `python -m unittest` in this folder.
"""

import asyncio
import sqlite3
import tempfile
import unittest
from contextlib import closing
from pathlib import Path
from urllib.parse import urlencode

import sqlite_inlay
from datasette.app import Datasette
from datasette.utils import tilde_encode

REPOSITORY = Path(__file__).resolve().parents[4]
ODD_TABLE = """a.b/c "d" [e 'f' <i>"""
ODD_COLUMN = """x, "y" ]' <b> limit 1"""
ODD_VALUE = """<img src=x onerror="throw 1"> & ' % +"""
ODD_PATH = f"/site/{tilde_encode(ODD_TABLE)}"


def quoted(name, mark='"'):
    return mark + name.replace(mark, mark * 2) + mark


def literal(text):
    return quoted(text, "'")


SITE = f"""
    {(REPOSITORY / "examples/people.sql").read_text()}
    SELECT inlay_create('people_search', 'people',
        'name^2, about, name value, country value, tags value, rate value');

    CREATE TABLE notes (body text, shelf text);
    WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 60)
    INSERT INTO notes SELECT iif(i % 4, 'fox', 'owl') || replace(printf('%.*c', i * 7 % 11, 'x'),
        'x', ' filler'), 'shelf ' || (i % 3) FROM n;
    SELECT inlay_create('notes_search', 'notes', 'body');

    CREATE TABLE {quoted(ODD_TABLE)} (
        "k 1" text, "order" integer, {quoted(ODD_COLUMN)} text, PRIMARY KEY ("k 1", "order")
    ) WITHOUT ROWID;
    INSERT INTO {quoted(ODD_TABLE)} VALUES
        ('a/b,c', 1, 'kiwi and other fruit'), ('a/b,c', 2, 'kiwi'),
        ('d', 1, {literal(ODD_VALUE)}), ('d', 2, {literal(ODD_VALUE)});
    SELECT inlay_create({literal(quoted(ODD_TABLE + " index"))}, {literal(quoted(ODD_TABLE))},
        {literal(f"{quoted(ODD_COLUMN)}, {quoted(ODD_COLUMN)} value")});

    CREATE TABLE plain (id integer PRIMARY KEY, body text);
    INSERT INTO plain VALUES (1, 'a long note about a fox'), (2, 'fox'), (3, 'owl');
    CREATE TABLE old AS SELECT * FROM plain;
    CREATE VIRTUAL TABLE old_fts USING fts5(body, content="old");
    INSERT INTO old_fts(old_fts) VALUES ('rebuild');
"""
SHOPS = """
    CREATE TABLE shops (code text PRIMARY KEY, town text);
    INSERT INTO shops VALUES ('a', 'Gera'), ('b', 'Gera'), ('c', 'Genoa');
    SELECT inlay_create('shops_search', 'shops', 'town value');
"""


def connect(path):
    connection = sqlite3.connect(path, isolation_level=None)
    sqlite_inlay.load(connection)
    connection.execute("PRAGMA synchronous = OFF")
    return closing(connection)


def write(path, script):
    with connect(path) as connection:
        connection.executescript(script)


def make_samples(folder):
    paths = [Path(folder, "site.db"), Path(folder, "trade.db")]
    for path, script in zip(paths, [SITE, SHOPS], strict=True):
        write(path, script)
    return paths


def new_datasette(files=(), settings=None, **arguments):
    # A busy machine must not fail a test.
    limits = dict.fromkeys(
        ["sql_time_limit_ms", "facet_time_limit_ms", "facet_suggest_time_limit_ms"], 60_000
    )
    return Datasette([str(file) for file in files], settings=limits | (settings or {}), **arguments)


class DatasetteTest(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.runner = self.enterContext(asyncio.Runner())
        self.site, self.trade = make_samples(self.folder)
        self.serve()

    def serve(self, files=None, **arguments):
        self.datasette = new_datasette(
            [self.site, self.trade] if files is None else files, **arguments
        )
        self.addCleanup(self.datasette.executor.shutdown)

    def get(self, path, actor=None, status=200, **args):
        path = path.removeprefix("http://localhost") + (f"?{urlencode(args, True)}" if args else "")
        signed = self.datasette.sign({"a": {"id": actor}}, "actor")
        headers = {"cookie": f"ds_actor={signed}"} if actor else {}
        request = self.datasette.client.request(
            "GET", path, headers=headers, avoid_path_rewrites=True
        )
        response = self.runner.run(request)
        self.assertEqual(response.status_code, status, response.text)
        return response

    def column(self, path, name, **args):
        return [row[name] for row in self.get(f"{path}.json", _shape="array", **args).json()]

    def complete(self, prefix, **args):
        answer = self.get("/-/inlay/complete.json", _prefix=prefix, **args).json()
        self.assertEqual(answer["errors"], [])
        return answer["suggestions"]

    def counts(self, prefix, **args):
        return [(each["value"], each["count"]) for each in self.complete(prefix, **args)]

    def sql(self, statement):
        """Return the first column of a statement's rows, with no Datasette in between."""
        with connect(self.site) as connection:
            return [row[0] for row in connection.execute(statement)]
