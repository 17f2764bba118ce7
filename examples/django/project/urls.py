from django.urls import path
from library import views

urlpatterns = [path("search", views.search), path("complete", views.complete)]
