from django.db import models


class Article(models.Model):
    title = models.CharField(max_length=200)
    topic = models.CharField(max_length=50)
    body = models.TextField()
    published = models.BooleanField(default=True)

    def __str__(self) -> str:
        return self.title
