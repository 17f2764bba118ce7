from django.contrib import admin
from django.urls import path
from django_inlay.admin import SearchAdmin

from .models import Article, Loan

site = admin.AdminSite()
site.register(Loan, autocomplete_fields=["article"])
site.register(Article, SearchAdmin, list_display=["title"], list_filter=["published"])
urlpatterns = [path("", site.urls)]
