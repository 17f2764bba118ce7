import csv
import html

from support import ODD_COLUMN, ODD_PATH, DatasetteTest, write

FOXES = "SELECT rowid FROM notes_search('fox') ORDER BY _score DESC"


class SearchTest(DatasetteTest):
    def pages(self, path, **args):
        page = self.get(f"{path}.json", _shape="objects", **args).json()
        yield page
        while page["next_url"]:
            page = self.get(page["next_url"]).json()
            yield page

    def test_pages_hold_every_match_once_and_best_first(self):
        ranked = self.sql(FOXES)
        self.assertNotEqual(ranked, sorted(ranked))
        for size in (9, 20):
            pages = list(self.pages("/site/notes", _search="fox", _size=size, _facet="shelf"))
            self.assertEqual([row["rowid"] for page in pages for row in page["rows"]], ranked)
            for page in pages:
                self.assertEqual(page["columns"], ["rowid", "body", "shelf"])
                self.assertEqual(page["filtered_table_rows_count"], 45)
                counts = [each["count"] for each in page["facet_results"]["shelf"]["results"]]
                self.assertEqual(counts, [15, 15, 15])

    def test_a_facet_narrows_the_ranked_rows(self):
        page = self.get("/site/notes.json", _search="fox", _facet="shelf", _next=30).json()
        first = page["facet_results"]["shelf"]["results"][0]
        rows = self.get(first["toggle_url"]).json()["rows"]
        self.assertEqual([row[0] for row in rows], [n for n in self.sql(FOXES) if n % 3 == 0])

    def test_csv_streams_in_order_of_rank(self):
        self.serve(settings={"max_returned_rows": 10, "default_page_size": 10})
        lines = self.get("/site/notes.csv", _search="fox", _stream="on").text.splitlines()
        self.assertEqual([int(row["rowid"]) for row in csv.DictReader(lines)], self.sql(FOXES))

    def test_the_sql_that_is_shown_gives_the_rows_and_sorts_nothing(self):
        page = self.get("/site/notes.json", _search="fox").json()
        sql, params = page["query"]["sql"], page["query"]["params"]
        self.assertEqual(self.get("/site.json", sql=sql, **params).json()["rows"], page["rows"])
        plan = self.column("/site", "detail", sql=f"explain query plan {sql}", **params)
        self.assertEqual([step.split()[0] for step in plan], ["SCAN", "SEARCH"])

    def test_only_a_sort_in_the_address_replaces_rank(self):
        notes = {"notes": {"sort_desc": "rowid"}}
        self.serve(metadata={"databases": {"site": {"tables": notes}}})
        self.assertEqual(self.column("/site/notes", "rowid", _search="fox"), self.sql(FOXES))
        self.assertEqual(self.column("/site/notes", "rowid", _search=" "), list(range(60, 0, -1)))
        pages = self.pages("/site/notes", _search="fox", _sort="rowid", _size=20)
        found = [row["rowid"] for page in pages for row in page["rows"]]
        self.assertEqual(found, sorted(self.sql(FOXES)))

    def test_an_index_s_defaults_apply_but_for_its_sort(self):
        defaults = '{"defaults": {"fuzzy": true, "sort": "rate"}}'
        ensure = (
            f"SELECT inlay_ensure('people_search', 'people', 'about, rate value', '{defaults}')"
        )
        write(self.site, ensure)
        self.assertEqual(self.sql("SELECT id FROM people_search('braed')"), [6, 2, 1])
        self.assertEqual(self.column("/site/people", "id", _search="braed"), [6, 1, 2])

    def test_one_column_can_be_searched(self):
        self.assertEqual(self.column("/site/people", "id", _search_name="anke) OR (bread"), [2])
        both = {"_search_name": "anke jonas", "_search_about": "bread"}
        self.assertEqual(self.column("/site/people", "id", **both), [2])
        refused = self.get("/site/people.json", status=400, _search_joined="2021")
        self.assertIn("those that can be: name, about", refused.json()["error"])

    def test_any_text_is_a_query(self):
        for text in ["'); DROP TABLE people; --", '"', "(", ":search", "<script>x</script>", "\0"]:
            self.assertEqual(self.column("/site/people", "id", _search=text), [])
        self.assertNotIn("<script>x", self.get("/site/people", _search='"><script>x').text)

    def test_a_bad_page_token_is_refused(self):
        for token in ["1; select 1", "-1", "9" * 30]:
            refused = self.get("/site/notes.json", status=400, _search="fox", _next=token)
            self.assertIn("leave it out", refused.json()["error"])

    def test_odd_names_and_a_key_of_two_columns(self):
        found = self.column(ODD_PATH, ODD_COLUMN, _search="kiwi")
        self.assertEqual(found, ["kiwi", "kiwi and other fruit"])
        self.assertIn("2 rows", self.get(ODD_PATH, _search="kiwi").text)

    def test_a_view_even_without_its_key_among_the_columns(self):
        write(
            self.site,
            """CREATE VIEW loud AS SELECT id, upper(body) AS body FROM plain;
            SELECT inlay_create('loud_search', 'loud', 'body',
                '{"key": "id", "watch": {"plain": "id"}}')""",
        )
        pages = self.pages("/site/loud", _search="fox", _col="body", _size=1)
        expected = [[{"body": "FOX"}], [{"body": "A LONG NOTE ABOUT A FOX"}]]
        self.assertEqual([page["rows"] for page in pages], expected)
        self.assertEqual(self.column("/site/loud", "id", _search="fox"), [2, 1])

    def test_foreign_keys_keep_their_labels(self):
        write(
            self.site,
            """CREATE TABLE posts (id integer PRIMARY KEY, author REFERENCES people(id), t text);
            INSERT INTO posts VALUES (1, 1, 'rye and more'), (2, 2, 'rye');
            SELECT inlay_create('posts_search', 'posts', 't')""",
        )
        authors = self.column("/site/posts", "author", _search="rye", _labels="on")
        self.assertEqual([author["label"] for author in authors], ["Anke Müller", "Colin Dellow"])

    def test_an_immutable_file_with_rows_in_its_queue(self):
        manual = """'body', '{"maintenance": "manual"}'"""
        write(self.site, f"SELECT inlay_ensure('notes_search', 'notes', {manual})")
        write(self.site, "INSERT INTO notes VALUES ('fox fox', NULL)")
        self.assertEqual(self.sql("SELECT pending FROM inlay_status('notes_search')"), [1])
        self.site.chmod(0o444)
        self.serve([], immutables=[str(self.site)])
        self.assertEqual(self.column("/site/notes", "rowid", _search="fox"), self.sql(FOXES))
        self.assertEqual(self.counts("fox"), [("fox", 46)])

    def test_changes_to_the_schema_are_followed(self):
        self.assertEqual(self.column("/site/plain", "id", _search="fox"), [1, 2, 3])
        write(self.site, "SELECT inlay_create('plain_search', 'plain', 'body')")
        self.assertEqual(self.column("/site/plain", "id", _search="fox"), [2, 1])
        write(self.site, "ALTER TABLE plain RENAME TO fancy")
        self.assertEqual(self.column("/site/fancy", "id", _search="fox"), [2, 1])
        write(self.site, "ALTER TABLE fancy RENAME id TO number")
        refused = self.get("/site/fancy", status=400, _search="fox")
        self.assertIn("call inlay_ensure", html.unescape(refused.text))
        write(self.site, "SELECT inlay_ensure('plain_search', 'fancy', 'body')")
        self.assertEqual(self.column("/site/fancy", "number", _search="fox"), [2, 1])
        write(self.site, "SELECT inlay_drop('plain_search')")
        self.assertNotIn('name="_search"', self.get("/site/fancy").text)

    def test_other_tables_are_left_as_they_are(self):
        self.assertEqual(self.column("/site/old", "id", _search="fox"), [1, 2])
        self.assertEqual(self.column("/site/old", "id", _search="foxes"), [])
        for path in ("/site/old", "/site/plain"):
            self.assertNotIn("inlay", self.get(path).text)
        self.assertNotIn('name="_search"', self.get("/site/plain").text)

    def test_inlay_takes_over_from_fts_unless_that_is_named(self):
        write(self.site, "SELECT inlay_create('old_search', 'old', 'body, body value')")
        self.assertEqual(self.column("/site/old", "id", _search="foxes"), [2, 1])
        self.assertEqual(self.column("/site/old", "id", _search="foxes", _sort="id"), [1, 2])
        within = {"_database": "site", "_table": "old", "_search": "owls"}
        self.assertEqual(self.counts("", **within), [("owl", 1)])
        named = self.column("/site/old", "id", _search="fox", _fts_table="old_fts")
        self.assertEqual(named, [1, 2])

    def test_datasette_s_other_routes_still_answer(self):
        (self.folder / "note").write_text("mounted")
        query = {"queries": {"notes": "select 'canned' as word"}}
        mounts = [("files", str(self.folder))]
        self.serve(static_mounts=mounts, metadata={"databases": {"site": query}})
        self.assertEqual(self.get("/files/note").text, "mounted")
        self.assertIn("sqlite", self.get("/-/versions.json").json())
        self.assertEqual(self.column("/site/notes", "word", _search="fox"), ["canned"])
        self.get("/nowhere/notes", status=404)
        self.get("/site/nothing", status=404, _search="fox")
