from django.apps import AppConfig
from django.db.backends.signals import connection_created

from . import inlay


class LibraryConfig(AppConfig):
    name = "library"

    def ready(self) -> None:
        connection_created.connect(inlay.load)
