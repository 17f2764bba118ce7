from collections import Counter
from datetime import UTC, date, datetime
from decimal import Decimal
from uuid import UUID

from django.db import connection
from django.db.models import Count, Exists, F, OuterRef, Q
from django.db.models.functions import Now
from django.test import TestCase
from django.test.utils import CaptureQueriesContext
from shelf.models import Article, Loan
from support import add_articles, titles

WORDS = ["apple", "banana", "cherry", "damson", "elder", "feijoa"]
# Inlay reads the second as an array, and the third and fourth as one instant.
LABELS = ["a", '["a"]', "2024-03-01", "2024-03-01T00:00:00Z", "A", "b"]


def moment(n):
    return datetime(2024, 3, 1, 9, 0, 0, n, tzinfo=UTC)


class HiddenRowTests(TestCase):
    @classmethod
    def setUpTestData(cls):
        add_articles()
        cls.articles = list(Article.objects.order_by("pk"))
        for n, (word, label) in enumerate(zip(WORDS, LABELS, strict=True)):
            values = {
                "article": cls.articles[n % 4],
                "reader": UUID(int=n),
                "day": date(2024, 3, n + 1),
                "taken": moment(n),
                "fee": Decimal("0.10") * n,
                "renewals": n,
                "lost": n % 2 == 1,
            }
            Loan.objects.create(
                note=f"book {word}", label=label, shelf=n, **values if n < 5 else {}
            )

    def assert_shows_only(self, rows, *, lists_keys):
        """Compares everything that a visitor sees with the rows that the database gives."""
        wanted = {row.note.split()[1]: row for row in rows.all()}
        with CaptureQueriesContext(connection) as queries:
            page = rows.search_page("book", facets=["Times renewed"])
        self.assertEqual(any("$keys" in query["sql"] for query in queries), lists_keys)
        self.assertCountEqual(page, wanted.values())
        self.assertEqual(page.count, len(wanted))
        counts = Counter(row.renewals for row in wanted.values() if row.renewals is not None)
        facet = page.facets["Times renewed"]
        self.assertEqual({each["value"]: each["count"] for each in facet}, counts)
        completed = {each.value for each in rows.complete("", field="note")}
        self.assertEqual(completed - {"book"}, set(wanted))
        typed = [word + "x" for word in WORDS]
        suggested = rows.search_page(" ".join(typed), limit=0).suggestion or ""
        self.assertEqual(set(suggested.split()) - set(typed), set(wanted))

    def test_conditions_that_run_in_the_index(self):
        for condition in [
            Q(renewals=2),
            Q(renewals__in=[1, 3]),
            Q(renewals__range=(1, 3), lost=True),
            Q(renewals__gt=3) | Q(lost=False),
            Q(renewals__lt=2.5),
            Q(renewals=None),
            ~(Q(lost=True) | ~Q(renewals__lte=2)),
            Q(article=self.articles[0]),
            Q(article__in=self.articles[1:3]),
            Q(article__isnull=False),
            Q(reader=UUID(int=1)),
            Q(day__gte="2024-03-03"),
            Q(taken=moment(0)),
            Q(taken__lt=moment(2)),
        ]:
            for rows in Loan.objects.filter(condition), Loan.objects.exclude(condition):
                with self.subTest(str(rows.query)):
                    self.assert_shows_only(rows, lists_keys=False)

    def test_conditions_that_list_keys(self):
        for condition in [
            Q(label="a"),
            Q(label="2024-03-01"),
            Q(label__iexact="a"),
            Q(shelf__gt=2),
            Q(fee=Decimal("0.3")),
            Q(renewals=1) | Q(shelf=5),
            Q(renewals=1) ^ Q(lost=True),
            Q(renewals=F("shelf")),
            Q(renewals__in=[F("shelf"), 9]),
            Q(renewals__in=[1, None]),
            Q(renewals__in=[]),
            Q(renewals__lt=2**70),
            Q(reader__gt=UUID(int=2)),
            Q(day__day=2),
            Q(taken__lt=Now()),
            Q(article__published=True),
            Q(article__in=Article.objects.filter(topic="nature")),
            Q(Exists(Article.objects.filter(pk=OuterRef("article"), topic="night"))),
        ]:
            for rows in Loan.objects.filter(condition), Loan.objects.exclude(condition):
                with self.subTest(str(condition)):
                    self.assert_shows_only(rows, lists_keys=True)

    def test_querysets_that_hide_rows_in_other_ways(self):
        for rows in [
            Loan.objects.none(),
            Loan.objects.annotate(others=Count("article__loan")).filter(others=2),
            Loan.objects.extra(where=["shelf = 1"]),
            Loan.objects.search("apple cherry"),
            self.articles[0].loan_set.filter(label="a"),
        ]:
            self.assert_shows_only(rows, lists_keys=True)
        self.assert_shows_only(Loan.objects.select_related("article"), lists_keys=False)
        first, last = Loan.objects.order_by("shelf")[:1], Loan.objects.filter(renewals=4)
        for rows, word in (first, "apple"), (last.union(last), "elder"):
            words = {each.value for each in rows.complete("", field="note")}
            self.assertEqual(words, {"book", word})

    def test_a_ticked_box_never_lifts_a_filter_on_its_field(self):
        ticked = {"Times renewed": [1], "$and": [{"lost": True}]}
        rows = Loan.objects.filter(renewals__lt=3)
        page = rows.search_page("book", filter=ticked, facets=["Times renewed"])
        self.assertEqual(page.facets["Times renewed"], [{"value": 1, "count": 1}])


class PageTests(TestCase):
    def test_hits_are_instances_of_the_queryset(self):
        add_articles()
        rows = Article.objects.annotate(loans=Count("loan"))
        page = rows.search_page("fox\0", highlight=["title"], limit=2)
        self.assertEqual((titles(page), page.count), (["The red fox", "Draft"], 3))
        best = page.hits[0]
        self.assertEqual(
            (best.marked, best.instance.loans), ({"title": "The red <mark>fox</mark>"}, 0)
        )
        self.assertAlmostEqual(best.score, Article.objects.search("fox")[0].search_score, places=5)
        last = rows.search_page("fox\0", after=page.next)
        self.assertEqual((titles(last), last.next), (["Fallen logs"], None))

    def test_a_page_of_a_slice(self):
        add_articles()
        page = Article.objects.order_by("title")[1:3].search_page("fox")
        self.assertEqual((titles(page), page.count), (["Fallen logs"], 1))

    def test_paging_goes_on_when_the_listed_keys_change(self):
        rows, seen, after = Article.objects.filter(topic="farm"), [], None
        Article.objects.bulk_create(Article(title=n, topic="farm", body="hen") for n in "01234")
        for _ in range(3):
            page = rows.search_page("hen", limit=2, after=after)
            Article.objects.create(topic="farm", body="goose")
            seen, before, after = seen + titles(page), after, page.next
        self.assertEqual((seen, after), (list("01234"), None))
        rows.filter(title__gt="1").delete()
        page = rows.search_page("hen", limit=2, after=before)
        self.assertEqual((titles(page), page.count, page.next), ([], 2, None))
