from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from uuid import UUID, uuid4

from django.core.management import call_command
from django.db import connection, migrations, models
from django.db.migrations.executor import MigrationExecutor
from django.test import TestCase, TransactionTestCase
from django.test.utils import isolate_apps

from . import inlay
from .models import Article


def add_articles():
    Article.objects.bulk_create(
        [
            Article(title="The red fox", topic="nature", body="A fox hunts <b>mice</b>."),
            Article(title="Fallen logs", topic="nature", body="One may hide foxes."),
            Article(title="Owls", topic="night", body="An owl hunts in silence."),
            Article(
                title="Draft",
                topic="news",
                body="More on the fox, and on much else.",
                published=False,
            ),
        ]
    )


def search(query, **options):
    return inlay.search(Article.objects.all(), "article_search", query, **options)


def titles(rows):
    return [row.title for row in rows]


class QuerySetTests(TestCase):
    @classmethod
    def setUpTestData(cls):
        add_articles()

    def test_ranks_and_filters(self):
        found = search("fox")
        self.assertEqual(titles(found), ["The red fox", "Draft", "Fallen logs"])
        self.assertGreater(found[0].score, found[1].score)
        self.assertEqual(titles(found.filter(topic="news")), ["Draft"])
        self.assertEqual(found.exclude(topic="news").count(), 2)
        self.assertEqual(titles(search("silense", fuzzy=True)), ["Owls"])

    def test_sorts_by_a_value(self):
        found = search("fox hunts", sort="-topic")
        self.assertEqual(titles(found), ["Owls", "Draft", "The red fox", "Fallen logs"])
        self.assertEqual(titles(found.filter(published=True)[1:]), ["The red fox", "Fallen logs"])
        self.assertEqual((found.count(), found.last().title), (4, "Fallen logs"))
        self.assertEqual(found[0].score, search("fox hunts").get(title="Owls").score)
        self.assertEqual(titles(search("fox", sort="topic"))[-1], "Draft")

    def test_combines_as_any_queryset(self):
        both = inlay.search(search("fox"), "article_search", "hunts")
        self.assertEqual(titles(both), ["The red fox"])
        self.assertCountEqual(titles(search("owl") | search("mice")), ["Owls", "The red fox"])
        either = search("owl") | Article.objects.filter(published=False)
        self.assertCountEqual(titles(either), ["Owls", "Draft"])
        others = Article.objects.exclude(pk__in=search("fox").values("pk"))
        self.assertEqual(titles(others), ["Owls"])
        same_topic = Article.objects.filter(topic=models.OuterRef("topic"), published=False)
        self.assertEqual(titles(search("fox").filter(models.Exists(same_topic))), ["Draft"])
        topics = search("fox").values_list("topic").annotate(models.Count("pk"))
        self.assertEqual(list(topics.order_by("topic")), [("nature", 2), ("news", 1)])

    def test_follows_writes(self):
        self.assertEqual(search("hunts").update(body="Asleep."), 2)
        self.assertEqual(search("+asleep +owl").delete()[0], 1)
        self.assertEqual(titles(search("asleep")), ["The red fox"])

    def test_a_query_is_only_text(self):
        for query in ["owl'); DROP TABLE library_article; --", "%s owl 100%", "owl\0"]:
            self.assertEqual(titles(search(query)), ["Owls"])

    def test_a_page_sorts_nothing(self):
        Article.objects.bulk_create(Article(body="hen") for _ in range(5000))
        with connection.cursor() as cursor:
            cursor.execute("ANALYZE library_article")
        plan = search("hen").filter(published=True)[:10].explain()
        self.assertRegex(plan, "Inlay Search|VIRTUAL TABLE")
        self.assertNotRegex(plan, "Sort|TEMP B-TREE")


class ValueTests(TransactionTestCase):
    @isolate_apps("library")
    def test_options_take_the_values_of_fields(self):
        class Loan(models.Model):
            id = models.UUIDField(primary_key=True, default=uuid4)
            note = models.TextField(default="overdue book")
            reader = models.UUIDField()
            day = models.DateField()
            hour = models.TimeField()
            taken = models.DateTimeField()
            fee = models.DecimalField(max_digits=6, decimal_places=2)

        def drop():
            with connection.schema_editor() as editor:
                editor.execute("SELECT inlay_drop('loans')")
                editor.delete_model(Loan)

        with connection.schema_editor() as editor:
            editor.create_model(Loan)
            fields = "note, id value, reader value, day value, hour value, taken value, fee value"
            editor.execute(f"SELECT inlay_create('loans', 'library_loan', '{fields}')")
        self.addCleanup(drop)
        first, second = (
            Loan.objects.create(
                reader=UUID(int=0xABC0 + n),
                day=date(2024, 3, n),
                hour=time(9, n),
                taken=datetime(2024, 3, 1, n, 0, 0, 250, tzinfo=UTC),
                fee=Decimal("100.00") * n,
            )
            for n in (1, 2)
        )
        elsewhere = first.taken.astimezone(timezone(timedelta(hours=9)))
        # The default time zone is Chicago's.
        local = datetime(2024, 2, 29, 19, 30, tzinfo=UTC).replace(tzinfo=None)
        for wanted in [
            {"reader": first.reader},
            {"reader": {first.reader, uuid4()}},
            {"id": first},
            {"id": Loan.objects.filter(day__day=1).values_list("pk", flat=True)},
            {"day": first.day},
            {"hour": first.hour},
            {"taken": elsewhere},
            {"taken": {"$lt": local}},
            {"fee": first.fee},
            {"fee": {"$lte": Decimal("1E+2")}},
        ]:
            with self.subTest(wanted=str(wanted)):
                found = inlay.search(Loan.objects.all(), "loans", "book", filter=wanted)
                marked = inlay.snippet("loans", "book", "note", filter=wanted)
                rows = found.annotate(marked=marked).values_list("pk", "marked")
                self.assertEqual(list(rows), [(first.pk, "overdue <mark>book</mark>")])
                [word] = inlay.complete("loans", "over", field="note", filter=wanted)
                self.assertEqual(word.rows, 1)
        self.assertEqual(list(inlay.search(Loan.objects.all(), "loans", "", like=first)), [second])


class ViewTests(TestCase):
    def test_pages_hold_each_match_once(self):
        rows = Article.objects.bulk_create(Article(body="hen") for _ in range(25))
        pages = [self.client.get("/search", {"q": "hen", "page": n}).json() for n in (1, 2, 3)]
        self.assertEqual([page["count"] for page in pages], [25] * 3)
        keys = [hit["id"] for page in pages for hit in page["hits"]]
        self.assertEqual(keys, [row.pk for row in rows])

    def test_snippets_are_escaped(self):
        add_articles()
        [hit] = self.client.get("/search", {"q": "mice"}).json()["hits"]
        self.assertEqual(hit["snippet"], "A fox hunts &lt;b&gt;<mark>mice</mark>&lt;/b&gt;.")

    def test_completion_leaves_out_drafts(self):
        add_articles()
        found = self.client.get("/complete", {"q": "N"}).json()["completions"]
        self.assertEqual(
            [(each["value"], each["rows"]) for each in found], [("nature", 2), ("night", 1)]
        )


class MigrationTests(TransactionTestCase):
    def setUp(self):
        add_articles()

    def assert_follows(self):
        self.assertEqual(titles(search("hunts")), ["Owls", "The red fox"])
        added = Article.objects.create(title="Yak")
        self.assertEqual(titles(search("yak")), ["Yak"])
        added.delete()

    def test_flush_empties_the_index(self):
        call_command("flush", interactive=False)
        self.assertEqual(inlay.complete("article_search", ""), [])
        add_articles()
        self.assert_follows()

    def test_backwards_and_forwards(self):
        call_command("migrate", "library", "0001", verbosity=0)
        self.assertNotIn("article_search", connection.introspection.table_names())
        call_command("migrate", verbosity=0)
        self.assert_follows()
        call_command("migrate", "library", "zero", verbosity=0)
        call_command("migrate", verbosity=0)
        add_articles()
        self.assert_follows()

    def migrate(self, *operations):
        """Applies a migration and undoes it, with a search after each."""
        migration = migrations.Migration("later", "library")
        migration.operations = operations
        state = MigrationExecutor(connection).loader.project_state()
        with self.subTest(operations[0].describe()):
            for step in migration.apply, migration.unapply:
                with connection.schema_editor() as editor:
                    step(state.clone(), editor)
                with connection.cursor() as cursor:
                    cursor.execute("SELECT inlay_count('article_search', 'fox')")
                    self.assertEqual(cursor.fetchone(), (3,))
            self.assert_follows()

    def test_migrations_that_need_nothing(self):
        unique = models.UniqueConstraint(fields=["title"], name="one_title")
        self.migrate(rebuild("article"))
        self.migrate(migrations.AddField("article", "note", models.TextField(null=True)))
        self.migrate(migrations.AlterField("article", "title", models.TextField()))
        self.migrate(migrations.AlterField("article", "id", models.AutoField(primary_key=True)))
        self.migrate(migrations.AddConstraint("article", unique))
        self.migrate(migrations.AlterUniqueTogether("article", {("topic", "title")}))
        self.migrate(migrations.RenameField("article", "body", "text"))
        self.migrate(migrations.RenameModel("Article", "Story"))
        self.migrate(
            migrations.RenameField("article", "body", "text"),
            migrations.RenameModel("Article", "Story"),
            migrations.AlterField("story", "title", models.TextField()),
            rebuild("story"),
        )

    def test_migrations_that_redefine_the_index(self):
        undo = migrations.RunSQL([], ensure("body, topic value"))
        self.migrate(
            undo,
            migrations.RunSQL(ensure("body"), []),
            migrations.AlterField("article", "topic", models.CharField(max_length=50, default="")),
            migrations.RemoveField("article", "topic"),
        )

    def test_removing_a_field_that_was_unique(self):
        self.migrate(
            migrations.AddField("article", "note", models.TextField(null=True)),
            migrations.AlterUniqueTogether("article", {("note", "title")}),
            migrations.AlterUniqueTogether("article", set()),
            migrations.RemoveField("article", "note"),
        )


def rebuild(model):
    """SQLite can add such a column only to a new table."""
    return migrations.AddField(model, "views", models.IntegerField(default=0))


def ensure(fields):
    fields = f"title^3, {fields}, published value"
    return f"SELECT inlay_ensure('article_search', 'library_article', '{fields}')"
