from dataclasses import asdict

from django.http import HttpRequest, JsonResponse
from django_inlay import complete, search_page

from .models import Article


def results(request: HttpRequest) -> JsonResponse:
    topics = request.GET.getlist("topic")
    page = search_page(
        Article.objects.filter(published=True),
        request.GET.get("q", ""),
        filter={"topic": topics} if topics else None,
        facets=["topic"],
        snippet=["body"],
        after=request.GET.get("after"),
    )
    hits = [{"id": hit.instance.pk, "title": hit.instance.title, **hit.marked} for hit in page.hits]
    return JsonResponse({**vars(page), "hits": hits})


def completions(request: HttpRequest) -> JsonResponse:
    found = complete(Article.objects.filter(published=True), request.GET.get("q", ""))
    return JsonResponse({"completions": [asdict(each) for each in found]})
