from datasette.utils import tilde_encode
from support import ODD_TABLE, DatasetteTest, write

ENDPOINT = "/-/inlay/complete.json"
ONLY_ANN = {"allow": {"id": "ann"}}


class PermissionsTest(DatasetteTest):
    def tables(self, prefix, **args):
        return {each["table"] for each in self.complete(prefix, **args)}

    def test_a_private_table(self):
        self.serve(metadata={"databases": {"site": {"tables": {"people": ONLY_ANN}}}})
        self.assertEqual(self.tables("ge", actor="ann"), {"people", "shops"})
        for actor in (None, "bob"):
            self.assertEqual(self.tables("ge", actor=actor), {"shops"})
            self.assertEqual(self.tables("ge", actor=actor, _database="site"), set())
            for table in ("people", "PEOPLE"):
                self.get(ENDPOINT, actor, 403, _database="site", _table=table)
            self.get("/site/people.json", actor, 403, _search="bread")
            self.get("/site/people_search.json", actor, 403, _query__exact="bread")
        self.assertEqual(self.column("/site/people", "id", actor="ann", _search="rye"), [2])

    def test_a_private_database(self):
        self.serve([self.trade], metadata={"databases": {"trade": ONLY_ANN}})
        self.assertEqual(self.tables("ge"), set())
        self.assertNotIn("finder.js", self.get("/").text)
        self.get(ENDPOINT, status=403, _database="trade")
        self.get(ENDPOINT, status=403, _database="trade", _table="shops")
        self.assertEqual(self.tables("ge", actor="ann"), {"shops"})
        self.assertIn("finder.js", self.get("/", "ann").text)

    def test_one_public_table_in_a_private_instance(self):
        self.serve(
            metadata=ONLY_ANN | {"databases": {"trade": {"tables": {"shops": {"allow": True}}}}}
        )
        self.get(ENDPOINT, status=403)
        self.get(ENDPOINT, status=403, _database="site", _table="people")
        self.assertEqual(self.tables("ge", _database="trade", _table="shops"), {"shops"})

    def test_sql_is_neither_needed_nor_let_in(self):
        self.serve(metadata={"allow_sql": False})
        self.assertEqual(self.column("/site/people", "id", _search="rye"), [2])
        self.assertEqual(self.tables("ge"), {"people", "shops"})
        self.get(ENDPOINT, status=403, _database="site", _table="people", _where="1")

    def test_a_hidden_table_completes_only_on_its_own_page(self):
        self.serve(metadata={"databases": {"site": {"tables": {"people": {"hidden": True}}}}})
        self.assertEqual(self.tables("ge"), {"shops"})
        self.assertEqual(self.tables("ge", _database="site", _table="people"), {"people"})

    def test_inlay_s_tables_are_neither_listed_nor_served(self):
        write(
            self.site,
            """CREATE TABLE people_searches (q text); CREATE TABLE people_search_originals (q text);
            SELECT inlay_ensure('notes_search', 'notes', 'body, shelf', '{"build": "later"}');
            CREATE TABLE gone (t text); SELECT inlay_create('gone_search', 'gone', 't');
            DROP TABLE gone""",
        )
        page = self.get("/site.json").json()
        listed = {each["name"] for each in page["tables"] + page["views"] if not each.get("hidden")}
        expected = {"people", "people_searches", "people_search_originals", "notes", "plain", "old"}
        self.assertEqual(listed, expected | {ODD_TABLE})
        self.assertEqual(self.get("/.json").json()["site"]["views_count"], 0)
        everything = self.sql("SELECT name FROM sqlite_master WHERE type IN ('table', 'view')")
        own = [name for name in everything if name not in listed and not name.startswith("old_")]
        self.assertIn("notes_search_next_generation_pending", own)
        for name in own:
            self.get(f"/site/{tilde_encode(name)}.json", "root", 403)
        self.get("/site/PEOPLE_SEARCH_CHUNKS/1.json", status=403)
        self.assertEqual(self.column("/site", "id", sql="select id from people_search('rye')"), [2])
