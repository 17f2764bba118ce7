#!/usr/bin/env python3
"""A Django project that searches on SQLite or PostgreSQL: see docs/django.md."""

import os
import sys

from django.core.management import execute_from_command_line

if __name__ == "__main__":
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "project.settings")
    execute_from_command_line(sys.argv)
