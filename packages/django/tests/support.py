from shelf.models import Article


def add_articles():
    draft = "More on the fox, and on much else."
    Article.objects.bulk_create(
        [
            Article(title="The red fox", topic="nature", body="A fox hunts <b>mice</b>."),
            Article(title="Fallen logs", topic="nature", body="One may hide foxes."),
            Article(title="Owls", topic="night", body="An owl hunts in silence."),
            Article(title="Draft", topic="news", body=draft, published=False),
        ]
    )


def search(query, **options):
    return Article.objects.search(query, **options)


def titles(rows):
    return [row.title for row in rows]
