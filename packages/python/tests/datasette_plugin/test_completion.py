from support import ODD_COLUMN, ODD_TABLE, ODD_VALUE, DatasetteTest, write

ENDPOINT = "/-/inlay/complete.json"
PEOPLE = {"_database": "site", "_table": "people"}


class CompletionTest(DatasetteTest):
    def rows_at(self, url):
        path, _, query = url.partition("?")
        return self.get(f"{path}.json?_shape=array&{query}").json()

    def test_values_come_from_every_database_by_count(self):
        found = [(each["value"], each["count"], each["url"]) for each in self.complete("ge")]
        expected = [
            ("Germany", 3, "/site/people?country__exact=Germany"),
            ("Gera", 2, "/trade/shops?town__exact=Gera"),
            ("Genoa", 1, "/trade/shops/c"),
            ("Georgia", 1, "/site/people/5"),
        ]
        self.assertEqual(found, expected)
        self.assertEqual(self.counts("ge", _database="trade"), [("Gera", 2), ("Genoa", 1)])

    def test_a_value_typed_in_full_comes_first(self):
        write(self.trade, "INSERT INTO shops VALUES ('d', 'Ger')")
        self.assertEqual(self.counts("ger"), [("Ger", 1), ("Germany", 3), ("Gera", 2)])

    def test_each_suggestion_leads_to_as_many_rows_as_it_counts(self):
        questions = [
            *(PEOPLE | {"_column": column} for column in ("name", "country", "tags", "rate")),
            PEOPLE | {"_column": "tags", "_search": "bread", "rate__gt": "50"},
            {"_database": "site", "_table": "notes"},
            {"_database": "site", "_table": "notes", "_search": "owl", "shelf": "shelf 1"},
            {"_database": "site", "_table": ODD_TABLE, "_column": ODD_COLUMN},
            {"_database": "site", "_table": ODD_TABLE, "_search": "kiwi"},
        ]
        for question in questions:
            suggestions = self.complete("", **question)
            self.assertTrue(suggestions, question)
            for each in suggestions:
                rows = self.rows_at(each["url"])
                self.assertEqual(len(rows), each["count"], each)
                self.assertEqual("?" in each["url"], each["count"] > 1, each)
                for row in rows:
                    self.assertIn(each["value"], str(row[each["column"]]))

    def test_counts_keep_to_the_search_and_the_filters(self):
        tags = PEOPLE | {"_column": "tags"}
        self.assertEqual(self.counts("", **tags, country="Georgia"), [("maps", 1)])
        self.assertEqual(self.counts("b", **tags, _search="bread"), [("baking", 2)])
        self.assertEqual(self.counts("", **tags, _search="nothing"), [])
        form = {"_filter_column_1": "rate", "_filter_op_1": "isnull__1", "_search": "", "_sort": ""}
        self.assertEqual(self.counts("", **tags, **form), [("baking", 1), ("chess", 1)])

    def test_text_stays_text(self):
        self.assertEqual(self.counts(ODD_VALUE), [(ODD_VALUE, 2)])
        self.assertEqual(self.counts("'); DROP TABLE people; --"), [])
        self.assertEqual(self.counts("", **PEOPLE, _column="name') --"), [])

    def test_a_key_of_bytes_and_a_key_that_is_not_the_primary_key(self):
        write(
            self.trade,
            """CREATE TABLE a (id blob PRIMARY KEY, v text, n integer);
            INSERT INTO a VALUES (x'00ff', 'quince', 1), (x'01', 'quince', 2), (NULL, 'quince', 1);
            SELECT inlay_create('a_search', 'a', 'v value');
            CREATE TABLE b (id integer PRIMARY KEY, code text NOT NULL UNIQUE, v text);
            INSERT INTO b VALUES (7, 'x', 'quark');
            SELECT inlay_create('b_search', 'b', 'v value', '{"key": "code"}')""",
        )
        [quince] = self.complete("qu", _database="trade", _table="a", n=2)
        self.assertEqual((quince["count"], quince["url"]), (1, "/trade/a?n=2&v__exact=quince"))
        self.assertEqual(self.complete("quark")[0]["url"], "/trade/b/7")

    def test_a_number_in_a_column_with_no_type(self):
        write(
            self.trade,
            """CREATE TABLE sizes (n); INSERT INTO sizes VALUES (42), (42), (7);
            SELECT inlay_create('sizes_search', 'sizes', 'n value')""",
        )
        [found] = self.complete("4", _database="trade")
        self.assertEqual([row["n"] for row in self.rows_at(found["url"])], [42, 42])

    def test_a_minimal_index_offers_no_words(self):
        self.assertEqual(self.counts("ow"), [("owl", 15)])
        minimal = """'body', '{"detail": "minimal"}'"""
        write(self.site, f"SELECT inlay_ensure('notes_search', 'notes', {minimal})")
        self.assertEqual(self.counts("ow"), [])

    def test_a_view_has_no_page_for_a_row(self):
        write(
            self.trade,
            """CREATE VIEW loud AS SELECT code, upper(town) AS town FROM shops;
            SELECT inlay_create('loud_search', 'loud', 'town value',
                '{"key": "code", "watch": {"shops": "code"}}')""",
        )
        [genoa] = self.complete("gen", _database="trade", _table="loud")
        self.assertEqual(genoa["url"], "/trade/loud?town__exact=GENOA")

    def test_two_indexes_of_a_table_give_a_value_once(self):
        partial = """'town value, code value', '{"where": "code = ''a''"}'"""
        write(self.trade, f"SELECT inlay_create('a_few', 'shops', {partial})")
        self.assertEqual(self.counts("", _database="trade"), [("Gera", 2), ("Genoa", 1), ("a", 1)])

    def test_a_broken_index_is_reported_beside_the_others_suggestions(self):
        write(self.trade, "UPDATE shops_search_chunks SET bytes = x'00'")
        answer = self.get(ENDPOINT, _prefix="ger").json()
        self.assertEqual([each["value"] for each in answer["suggestions"]], ["Germany"])
        self.assertEqual([error["table"] for error in answer["errors"]], ["shops"])

    def test_bad_arguments_are_refused(self):
        self.assertIn("needs _table", self.get(ENDPOINT, status=400, _column="a").json()["error"])
        self.get(ENDPOINT, status=404, _database="nowhere")

    def test_cors(self):
        self.assertNotIn("access-control-allow-origin", self.get(ENDPOINT).headers)
        self.serve(cors=True)
        self.assertEqual(self.get(ENDPOINT).headers["access-control-allow-origin"], "*")
