from django.test import TestCase

from .models import Article


class ViewTests(TestCase):
    @classmethod
    def setUpTestData(cls):
        Article.objects.create(title="The red fox", topic="nature", body="It hunts <b>mice</b>.")
        Article.objects.create(title="Owls", topic="night", body="An owl hunts in silence.")
        Article.objects.create(title="Draft", topic="news", body="It hunts.", published=False)

    def test_pages_hold_each_match_once(self):
        rows = Article.objects.bulk_create(Article(body="hen") for _ in range(25))
        keys, after = [], ""
        while after is not None:
            page = self.client.get("/search", {"q": "hen", "after": after}).json()
            self.assertEqual(page["count"], 25)
            keys += [hit["id"] for hit in page["hits"]]
            after = page["next"]
        self.assertEqual(keys, [row.pk for row in rows])

    def test_snippets_are_escaped(self):
        [hit] = self.client.get("/search", {"q": "mice"}).json()["hits"]
        self.assertEqual(hit["body"], "It hunts &lt;b&gt;<mark>mice</mark>&lt;/b&gt;.")

    def test_a_ticked_topic_still_shows_the_others_but_no_draft(self):
        page = self.client.get("/search", {"q": "hunts", "topic": "night"}).json()
        self.assertEqual([hit["title"] for hit in page["hits"]], ["Owls"])
        self.assertEqual([each["value"] for each in page["facets"]["topic"]], ["nature", "night"])

    def test_completion_leaves_out_drafts(self):
        found = self.client.get("/complete", {"q": "N"}).json()["completions"]
        self.assertEqual([each["value"] for each in found], ["nature", "night"])
