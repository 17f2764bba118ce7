import io

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.script import ScriptDirectory
from alembic.util import CommandError
from sqlalchemy.orm import registry
from sqlalchemy_inlay import SearchIndex
from support import DatabaseTest

ENVIRONMENT = """
from alembic import context
from sqlalchemy_inlay.alembic import include_name

given = context.config.attributes
with given["engine"].connect() as connection:
    options = {"include_name": include_name(connection), **given.get("options", {})}
    context.configure(
        connection,
        target_metadata=given["metadata"],
        include_schemas=True,
        render_as_batch=True,
        literal_binds=context.is_offline_mode(),
        **options,
    )
    with context.begin_transaction():
        context.run_migrations()
"""


class AutogenerateTests(DatabaseTest):
    def setUp(self):
        super().setUp()
        self.config = Config(self.folder / "alembic.ini", stdout=io.StringIO())
        self.config.set_main_option("script_location", str(self.folder / "migrations"))
        command.init(self.config, str(self.folder / "migrations"))
        (self.folder / "migrations/env.py").write_text(ENVIRONMENT)
        self.config.attributes["engine"] = self.engine

    def declare(self, columns, *fields, kind=sa.Text, schema=None, **options):
        models = registry()
        self.config.attributes["metadata"] = models.metadata
        if columns:
            key = sa.Column("id", sa.Integer, primary_key=True)
            texts = [sa.Column(name, kind) for name in columns]
            self.model = type("Note", (), {})
            table = sa.Table("notes", models.metadata, key, *texts, schema=schema)
            models.map_imperatively(self.model, table)
        if fields:
            self.index = SearchIndex("notes_search", self.model, *fields, **options)

    def migrate(self):
        """Writes a revision and applies it, after which nothing may be left to write."""
        command.revision(self.config, autogenerate=True)
        command.upgrade(self.config, "head")
        command.check(self.config)

    def status(self):
        return [fields for (fields,) in self.execute("SELECT fields FROM inlay_status()")]

    def test_an_index_through_its_life(self):
        self.declare(["title"], "title^3.0", where="id > 0", defaults={"match": "75%"})
        self.migrate()
        self.execute("INSERT INTO notes VALUES (1, 'fox')")
        steps = [
            (["title", "body"], ["title", "body"], {}),
            (["title", "body"], ["title", "body"], {"kind": sa.String(20)}),
            (["title", "body"], ["title", "body"], {"language": "none"}),
            (["title"], ["title"], {}),
            (["title"], [], {}),
            (["title"], ["title", "title value"], {}),
            ([], [], {}),
        ]
        history = [["title^3"]]
        for columns, fields, options in steps:
            self.declare(columns, *fields, **options)
            self.migrate()
            history.append([", ".join(fields)] if fields else [])
            self.assertEqual(self.status(), history[-1])
            if fields:
                self.assertEqual(self.execute("SELECT id FROM notes_search('fox')"), [(1,)])
        for earlier in [*history[-2::-1], []]:
            command.downgrade(self.config, "-1")
            self.assertEqual(self.status(), earlier)

    def test_autogenerate_changes_nothing_itself(self):
        self.declare(["title"], "title")
        self.migrate()
        self.declare(["title"], "title^2")
        before = (
            self.execute("SELECT * FROM inlay_status()"),
            sa.inspect(self.engine).get_table_names(),
        )
        with self.assertRaisesRegex(CommandError, "add_search_index"):
            command.check(self.config)
        after = (
            self.execute("SELECT * FROM inlay_status()"),
            sa.inspect(self.engine).get_table_names(),
        )
        self.assertEqual(after, before)

    def test_what_is_not_declared_here_is_told_apart(self):
        self.declare(["title"], "title")
        self.migrate()
        self.execute("CREATE TABLE notes_search_log (id integer PRIMARY KEY, line text)")
        self.execute("SELECT inlay_create('lines', 'notes_search_log', 'line')")
        with self.assertRaisesRegex(CommandError, "remove_table.*notes_search_log"):
            command.check(self.config)
        ignore = {"include_object": lambda _, name, *rest: name != "notes_search_log"}
        self.config.attributes["options"] = ignore
        command.check(self.config)

    def test_refuses_to_drop_the_storage(self):
        self.declare(["title"], "title")
        self.migrate()
        self.config.attributes["options"] = {"include_name": None}
        with self.assertRaisesRegex(CommandError, "pass include_name"):
            command.revision(self.config, autogenerate=True)
        self.assertEqual(len(list(ScriptDirectory.from_config(self.config).walk_revisions())), 1)

    def test_offline(self):
        self.declare(["title"], "title", where="title <> 'it''s'")
        command.revision(self.config, autogenerate=True)
        self.config.output_buffer = script = io.StringIO()
        self.execute("DROP TABLE IF EXISTS alembic_version")
        command.upgrade(self.config, "head", sql=True)
        with self.engine.connect() as connection:
            driver = connection.connection.driver_connection
            (driver.execute if self.is_postgres else driver.executescript)(script.getvalue())
        self.assertEqual(self.status(), ["title"])
        command.check(self.config)

    def test_a_table_in_another_schema(self):
        if self.is_postgres:
            self.execute('CREATE SCHEMA "Other"')
            self.addCleanup(self.execute, 'DROP SCHEMA "Other" CASCADE')
        else:
            attach = f"""ATTACH '{self.folder}/other' AS "Other" """
            sa.event.listen(self.engine, "connect", lambda driver, _: driver.execute(attach))
        self.declare(["title"], "title", schema="Other")
        self.migrate()
        self.execute("""INSERT INTO "Other".notes VALUES (1, 'fox')""")
        rows = sa.select(self.model)
        with sa.orm.Session(self.engine) as session:
            found = session.scalars(self.index.search(rows, "fox")).all()
            self.assertEqual([each.id for each in found], [1])
            self.assertEqual(list(self.index.page(session, rows, "fox")), found)
        self.declare(["title"], schema="Other")
        self.migrate()
        self.assertEqual(self.status(), [])
