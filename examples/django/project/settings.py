"""Settings for trying the example on your own machine."""

import os
from pathlib import Path

from django.core.management.utils import get_random_secret_key

# With PGDATABASE set, the other PG* variables tell libpq where the server is.
if name := os.environ.get("PGDATABASE"):
    DATABASES = {"default": {"ENGINE": "django.db.backends.postgresql", "NAME": name}}
else:
    name = str(Path(__file__).parent.parent / "db.sqlite3")
    DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": name}}

ALLOWED_HOSTS = ["localhost", "127.0.0.1"]
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
INSTALLED_APPS = ["django_inlay", "library"]
ROOT_URLCONF = "project.urls"
SECRET_KEY = get_random_secret_key()
