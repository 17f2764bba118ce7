from django.db import migrations

from library import inlay


class Migration(migrations.Migration):
    dependencies = [("library", "0001_initial")]

    operations = [
        migrations.RunPython(inlay.install, migrations.RunPython.noop),
        migrations.RunSQL(
            """SELECT inlay_ensure('article_search', 'library_article',
                                   'title^3, body, topic value, published value')""",
            reverse_sql="SELECT inlay_drop('article_search')",
        ),
    ]
