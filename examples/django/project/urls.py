from django.urls import path
from library import views

urlpatterns = [path("search", views.results), path("complete", views.completions)]
