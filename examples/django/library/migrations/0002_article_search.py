import django_inlay
from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [
        ("library", "0001_initial"),
    ]

    operations = [
        migrations.AddIndex(
            model_name="article",
            index=django_inlay.SearchIndex(
                created_as="article_search",
                fields=["title^3", "body", "topic value", "published value"],
                name="article_search",
            ),
        ),
    ]
