from django.apps import AppConfig
from django.db.backends.signals import connection_created
from django.db.models.signals import post_migrate

from . import inlay


class LibraryConfig(AppConfig):
    name = "library"

    def ready(self) -> None:
        connection_created.connect(inlay.load)
        post_migrate.connect(inlay.repair, sender=self)
