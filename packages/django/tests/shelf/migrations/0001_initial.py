import uuid

import django.db.models.deletion
import django_inlay
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Article",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("title", models.CharField(max_length=200)),
                ("topic", models.CharField(max_length=50)),
                ("body", models.TextField()),
                ("published", models.BooleanField(default=True)),
            ],
            options={
                "indexes": [
                    django_inlay.SearchIndex(
                        created_as="article_search",
                        fields=["title^3", "body", "topic value", "published value"],
                        name="article_search",
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Memo",
            fields=[
                ("at", models.DateTimeField(primary_key=True, serialize=False)),
                ("text", models.TextField()),
                ("score", models.IntegerField()),
            ],
            options={
                "indexes": [
                    django_inlay.SearchIndex(
                        condition=models.Q(("score__gt", 1)),
                        created_as="Memos",
                        fields=["text html"],
                        name="Memos",
                    ),
                    django_inlay.SearchIndex(
                        created_as="best_memos",
                        defaults={
                            "filter": {"score": {"$gt": 0}},
                            "match": "100%",
                            "sort": "-score",
                        },
                        fields=["text", "score value"],
                        name="best_memos",
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="Loan",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("note", models.TextField(default="overdue book")),
                ("label", models.TextField(default="")),
                ("reader", models.UUIDField(null=True)),
                ("day", models.DateField(null=True)),
                ("hour", models.TimeField(null=True)),
                ("taken", models.DateTimeField(null=True)),
                ("fee", models.DecimalField(decimal_places=2, max_digits=6, null=True)),
                ("renewals", models.IntegerField(db_column="Times renewed", null=True)),
                ("lost", models.BooleanField(null=True)),
                ("shelf", models.IntegerField(default=0)),
                (
                    "article",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.CASCADE, to="shelf.article"
                    ),
                ),
            ],
            options={
                "indexes": [
                    django_inlay.SearchIndex(
                        created_as="loans",
                        fields=[
                            "note",
                            "id value",
                            "label value",
                            "article value",
                            "reader value",
                            "day value",
                            "hour value",
                            "taken value",
                            "fee value",
                            "renewals value",
                            "lost value",
                        ],
                        name="loans",
                    )
                ],
            },
        ),
    ]
