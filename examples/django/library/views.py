from django.core.paginator import Paginator
from django.http import HttpRequest, JsonResponse

from . import inlay
from .models import Article

INDEX = "article_search"


def search(request: HttpRequest) -> JsonResponse:
    query = request.GET.get("q", "")
    found = inlay.search(Article.objects.filter(published=True), INDEX, query)
    hits = found.values("id", "title", snippet=inlay.snippet(INDEX, query, "body"))
    page = Paginator(hits, 10).get_page(request.GET.get("page"))
    return JsonResponse({"count": page.paginator.count, "hits": list(page)})


def complete(request: HttpRequest) -> JsonResponse:
    # Completion reads the index alone, so it is the index that must leave drafts out.
    found = inlay.complete(INDEX, request.GET.get("q", ""), filter={"published": True})
    return JsonResponse({"completions": [each._asdict() for each in found]})
