from django.db import models
from django_inlay import SearchIndex, SearchQuerySet


class Article(models.Model):
    title = models.CharField(max_length=200)
    topic = models.CharField(max_length=50)
    body = models.TextField()
    published = models.BooleanField(default=True)

    objects = SearchQuerySet["Article"].as_manager()

    class Meta:
        indexes = (
            SearchIndex(
                name="article_search", fields=["title^3", "body", "topic value", "published value"]
            ),
        )

    def __str__(self) -> str:
        return self.title
