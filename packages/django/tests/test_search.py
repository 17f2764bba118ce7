from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from uuid import UUID, uuid4

from django.contrib.auth.models import User
from django.db import connection, models
from django.test import TestCase
from django_inlay import SearchIndex, complete, snippet
from shelf.models import Article, Loan, Memo
from support import add_articles, search, titles


class QuerySetTests(TestCase):
    @classmethod
    def setUpTestData(cls):
        add_articles()

    def test_ranks_and_filters(self):
        found = search("fox")
        self.assertEqual(titles(found), ["The red fox", "Draft", "Fallen logs"])
        self.assertGreater(found[0].search_score, found[1].search_score)
        self.assertEqual(titles(found.filter(topic="news")), ["Draft"])
        self.assertEqual(found.exclude(topic="news").count(), 2)
        self.assertEqual(titles(search("silense", fuzzy=True)), ["Owls"])

    def test_sorts_by_a_value(self):
        found = search("fox hunts", sort="-topic")
        self.assertEqual(titles(found), ["Owls", "Draft", "The red fox", "Fallen logs"])
        self.assertEqual(titles(found.filter(published=True)[1:]), ["The red fox", "Fallen logs"])
        self.assertEqual((found.count(), found.last().title), (4, "Fallen logs"))
        self.assertEqual(found[0].search_score, search("fox hunts").get(title="Owls").search_score)
        self.assertEqual(titles(search("fox", sort="topic"))[-1], "Draft")

    def test_combines_as_any_queryset(self):
        both = search("fox").search("hunts")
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
        for query in ["owl'); DROP TABLE shelf_article; --", "%s owl 100%", "owl\0"]:
            self.assertEqual(titles(search(query)), ["Owls"])

    def test_a_page_sorts_nothing(self):
        Article.objects.bulk_create(Article(body="hen") for _ in range(5000))
        with connection.cursor() as cursor:
            cursor.execute("ANALYZE shelf_article")
        plan = search("hen").filter(published=True)[:10].explain()
        self.assertRegex(plan, "Inlay Search|VIRTUAL TABLE")
        self.assertNotRegex(plan, "Sort|TEMP B-TREE")


class ValueTests(TestCase):
    def test_options_take_the_values_of_fields(self):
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
                found = Loan.objects.search("book", filter=wanted)
                marked = snippet(Loan, "note", "book", filter=wanted)
                rows = found.annotate(marked=marked).values_list("pk", "marked")
                self.assertEqual(list(rows), [(first.pk, "overdue <mark>book</mark>")])
                [word] = Loan.objects.complete("over", field="note", filter=wanted)
                self.assertEqual(word.count, 1)
                self.assertEqual(list(Loan.objects.search_page("book", filter=wanted)), [first])
        self.assertEqual(list(Loan.objects.search("", like=first)), [second])


class DeclarationTests(TestCase):
    @classmethod
    def setUpTestData(cls):
        for n in range(4):
            at = datetime(2024, 3, 1, n, tzinfo=UTC)
            Memo.objects.create(at=at, text="<i>Buy</i> milk", score=n)

    def test_a_condition_keeps_rows_out(self):
        self.assertEqual(
            [each.score for each in Memo.objects.search("milk", index="Memos")], [2, 3]
        )

    def test_a_snippet_reads_its_field_as_declared(self):
        marked = snippet(Memo, "text", "milk", index="Memos")
        self.assertEqual(Memo.objects.values_list(marked)[0], ("Buy <mark>milk</mark>",))

    def test_defaults_hold_beside_the_filters_of_a_queryset(self):
        for rows in Memo.objects.filter(score__lt=3), Memo.objects.exclude(at__hour=21):
            for method in rows.search, rows.search_page:
                self.assertEqual(
                    [each.score for each in method("milk", index="best_memos")], [2, 1]
                )
            self.assertEqual(rows.search_page("milk", index="best_memos", filter=None).count, 3)

    def test_mistakes_name_their_remedy(self):
        for remedy, mistake in {
            "'Memos', 'best_memos'": lambda: Memo.objects.search("milk"),
            "'article_search'": lambda: search("fox", index="articles"),
            "add one to its Meta.indexes": lambda: complete(User.objects.all(), "a"),
            "must be a list": lambda: SearchIndex(name="a", fields="title"),
            "is not one field": lambda: SearchIndex(name="a", fields=["title, body"]),
            "cannot hold a object": lambda: search("fox", like=object()),
            "must be a dict": lambda: Article.objects.none().complete("f", filter="topic"),
        }.items():
            with self.assertRaisesRegex((LookupError, TypeError, ValueError), remedy):
                mistake()


class AdminTests(TestCase):
    def setUp(self):
        add_articles()
        self.client.force_login(User.objects.create(is_staff=True, is_superuser=True))

    def listed(self, **parameters):
        page = self.client.get("/shelf/article/", parameters)
        self.assertContains(page, 'id="searchbar"')
        return titles(page.context["cl"].result_list)

    def test_the_list_is_ranked_filtered_and_sorted(self):
        self.assertEqual(self.listed(q="fox"), ["The red fox", "Draft", "Fallen logs"])
        self.assertEqual(self.listed(q="fox", published__exact=0), ["Draft"])
        self.assertEqual(self.listed(q="fox", o=1), ["Draft", "Fallen logs", "The red fox"])
        self.assertEqual(self.listed(q="hunts sile"), ["Owls"])
        self.assertEqual(len(self.listed(q=" ")), 4)

    def test_an_action_takes_all_that_were_found(self):
        action = {"action": "delete_selected", "select_across": 1, "post": "yes"}
        self.client.post("/shelf/article/?q=fox", {**action, "_selected_action": 0})
        self.assertEqual(titles(Article.objects.all()), ["Owls"])

    def test_autocomplete(self):
        field = {"app_label": "shelf", "model_name": "loan", "field_name": "article"}
        found = self.client.get("/autocomplete/", {**field, "term": "sil"}).json()["results"]
        self.assertEqual([each["text"] for each in found], ["Owls"])


class AggregateTests(TestCase):
    def test_matches_take_aggregates(self):
        add_articles()
        Loan.objects.create(article=Article.objects.get(title="Draft"))
        for options in {}, {"sort": "topic"}:
            found = search("fox", **options)
            counted = [(row.title, row.loans) for row in found.annotate(loans=models.Count("loan"))]
            self.assertEqual(counted, [(title, title == "Draft") for title in titles(found)])
            topics = found.order_by("topic").values_list("topic").annotate(models.Count("pk"))
            self.assertEqual(list(topics), [("nature", 2), ("news", 1)])
