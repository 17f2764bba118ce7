from django.core.management import call_command
from django.core.management.sql import emit_post_migrate_signal
from django.db import connection, migrations, models
from django.db.migrations.autodetector import MigrationAutodetector
from django.db.migrations.loader import MigrationLoader
from django.db.migrations.questioner import MigrationQuestioner
from django.db.migrations.writer import MigrationWriter
from django.test import TransactionTestCase
from django_inlay import SearchIndex, search_page
from shelf.models import Article
from support import add_articles, search, titles


def indexes():
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT name, fields, problem FROM inlay_status() WHERE name LIKE 'article%'"
        )
        return cursor.fetchall()


def rebuild(model):
    """SQLite can add such a column only to a new table."""
    return migrations.AddField(model, "views", models.IntegerField(default=0))


class MigrationTests(TransactionTestCase):
    available_apps = ("django_inlay", "shelf")

    def setUp(self):
        add_articles()
        self.state = MigrationLoader(None).project_state(("shelf", "0001_initial"))

    def assert_follows(self):
        self.assertEqual(titles(search("hunts")), ["Owls", "The red fox"])
        added = Article.objects.create(title="Yak")
        self.assertEqual(titles(search("yak")), ["Yak"])
        added.delete()

    def migrate(self, *operations, check=lambda model: None):
        """Applies a migration and undoes it as `migrate` does, and checks the model in between."""
        migration = migrations.Migration("later", "shelf")
        migration.operations = operations
        with self.subTest(operations[0].describe()):
            with connection.schema_editor() as editor:
                later = migration.apply(self.state.clone(), editor)
            try:
                plan = [(migration, False)]
                emit_post_migrate_signal(0, False, "default", apps=later.apps, plan=plan)
                check(later.apps.all_models["shelf"].get("article"))
            finally:
                with connection.schema_editor() as editor:
                    migration.unapply(self.state.clone(), editor)
                plan = [(migration, True)]
                emit_post_migrate_signal(0, False, "default", apps=self.state.apps, plan=plan)
            self.assert_follows()

    def assert_three_foxes(self, _):
        with connection.cursor() as cursor:
            cursor.execute("SELECT inlay_count('article_search', 'fox')")
            self.assertEqual(cursor.fetchone(), (3,))

    def detect(self, *changes, **index):
        """What `makemigrations` writes once the model has these changes and this index."""
        later = self.state.clone()
        later.remove_index("shelf", "article", "article_search")
        for change in changes:
            change.state_forwards("shelf", later)
        if index:
            later.add_index("shelf", "article", SearchIndex(**index))
        questioner = MigrationQuestioner({"ask_rename": True}, specified_apps={"shelf"})
        graph = MigrationLoader(None).graph
        found = MigrationAutodetector(self.state.clone(), later, questioner).changes(graph)
        written = {}
        exec(MigrationWriter(found["shelf"][0]).as_string(), written)  # noqa: S102
        return written["Migration"].operations

    def test_flush_empties_the_index(self):
        call_command("flush", interactive=False)
        self.assertEqual(Article.objects.complete(""), [])
        add_articles()
        self.assert_follows()

    def test_backwards_and_forwards(self):
        call_command("makemigrations", check=True, verbosity=0)
        call_command("migrate", "shelf", "zero", verbosity=0)
        self.assertEqual(indexes(), [])
        call_command("migrate", verbosity=0)
        add_articles()
        self.assert_follows()

    def test_changes_that_leave_the_index_alone(self):
        unique = models.UniqueConstraint(fields=["title"], name="one_title")
        for operation in [
            rebuild("article"),
            migrations.AddField("article", "note", models.TextField(null=True)),
            migrations.AlterField("article", "title", models.TextField()),
            migrations.AlterField("article", "id", models.AutoField(primary_key=True)),
            migrations.AddConstraint("article", unique),
            migrations.AlterUniqueTogether("article", {("topic", "title")}),
            migrations.RenameField("article", "body", "text"),
            migrations.RenameModel("Article", "Story"),
        ]:
            self.migrate(operation, check=self.assert_three_foxes)

    def test_a_rebuild_leaves_nothing_for_the_next_search(self):
        before = indexes()
        self.migrate(rebuild("article"), check=lambda _: self.assertEqual(indexes(), before))
        self.migrate(rebuild("memo"))

    def test_an_index_that_the_model_does_not_declare_follows_too(self):
        self.state.remove_index("shelf", "article", "article_search")
        self.migrate(
            migrations.RenameField("article", "body", "text"),
            migrations.RenameModel("Article", "Story"),
            migrations.AlterField("story", "title", models.TextField()),
            rebuild("story"),
            check=self.assert_three_foxes,
        )

    def test_removing_a_field_that_was_unique(self):
        self.migrate(
            migrations.AddField("article", "note", models.TextField(null=True)),
            migrations.AlterUniqueTogether("article", {("note", "title")}),
            migrations.AlterUniqueTogether("article", set()),
            migrations.RemoveField("article", "note"),
            check=self.assert_three_foxes,
        )

    def test_filters_follow_a_column_that_is_renamed(self):
        def check(model):
            self.assertEqual(search_page(model.objects.filter(published=True), "fox").count, 2)

        field = models.BooleanField(default=True, db_column="is_out")
        self.migrate(migrations.AlterField("article", "published", field), check=check)

    def test_makemigrations_follows_the_declaration(self):
        fields = ["title^3", "body", "topic value", "published value"]
        loosened = migrations.AlterField(
            "article", "topic", models.CharField(max_length=50, default="")
        )
        for changes, index in [
            ([], {"name": "articles", "fields": fields}),
            ([], {"name": "article_search", "fields": ["body"], "language": "none"}),
            (
                [migrations.RenameField("article", "body", "text")],
                {"name": "article_search", "fields": ["text"]},
            ),
            (
                [migrations.RemoveField("article", "published")],
                {"name": "article_search", "fields": ["body"]},
            ),
            ([loosened], {}),
        ]:
            wanted = [(index["name"], ", ".join(index["fields"]), None)] if index else []
            self.migrate(
                *self.detect(*changes, **index),
                check=lambda _, wanted=wanted: self.assertEqual(indexes(), wanted),
            )

    def test_a_deleted_model_takes_its_index(self):
        name = models.TextField(primary_key=True)
        index = SearchIndex(name="article_tags", fields=["name"])
        create = migrations.CreateModel("Tag", [("name", name)], {"indexes": [index]})
        before = indexes()
        self.migrate(create, check=lambda _: self.assertEqual(len(indexes()), 2))
        self.assertEqual(indexes(), before)
        removal = migrations.RemoveIndex("tag", "article_tags")
        self.migrate(create, removal, check=lambda _: self.assertEqual(indexes(), before))
