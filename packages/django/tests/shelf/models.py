from uuid import uuid4

from django.db import models
from django_inlay import SearchIndex, SearchQuerySet


class Article(models.Model):
    title = models.CharField(max_length=200)
    topic = models.CharField(max_length=50)
    body = models.TextField()
    published = models.BooleanField(default=True)

    objects = SearchQuerySet.as_manager()

    class Meta:
        indexes = (
            SearchIndex(
                name="article_search", fields=["title^3", "body", "topic value", "published value"]
            ),
        )

    def __str__(self):
        return self.title


class Loan(models.Model):
    id = models.UUIDField(primary_key=True, default=uuid4)
    note = models.TextField(default="overdue book")
    label = models.TextField(default="")
    article = models.ForeignKey(Article, models.CASCADE, null=True)
    reader = models.UUIDField(null=True)
    day = models.DateField(null=True)
    hour = models.TimeField(null=True)
    taken = models.DateTimeField(null=True)
    fee = models.DecimalField(max_digits=6, decimal_places=2, null=True)
    renewals = models.IntegerField(null=True, db_column="Times renewed")
    lost = models.BooleanField(null=True)
    shelf = models.IntegerField(default=0)

    objects = SearchQuerySet.as_manager()

    class Meta:
        indexes = (
            SearchIndex(
                name="loans",
                fields=[
                    "note",
                    *(f"{name} value" for name in ["id", "label", "article", "reader", "day"]),
                    *(f"{name} value" for name in ["hour", "taken", "fee", "renewals", "lost"]),
                ],
            ),
        )


class Memo(models.Model):
    at = models.DateTimeField(primary_key=True)
    text = models.TextField()
    score = models.IntegerField()

    objects = SearchQuerySet.as_manager()

    class Meta:
        indexes = (
            SearchIndex(name="Memos", fields=["text html"], condition=models.Q(score__gt=1)),
            SearchIndex(
                name="best_memos",
                fields=["text", "score value"],
                defaults={"filter": {"score": {"$gt": 0}}, "sort": "-score", "match": "100%"},
            ),
        )
