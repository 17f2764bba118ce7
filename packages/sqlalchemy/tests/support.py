"""Run the tests in this folder with `python -m unittest`.

With PGDATABASE set they use that database, which must be empty, and otherwise SQLite.
"""

import os
import tempfile
import unittest
from pathlib import Path

import sqlalchemy as sa
from sqlalchemy_inlay import load


class DatabaseTest(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.is_postgres = "PGDATABASE" in os.environ
        address = "postgresql+psycopg://" if self.is_postgres else f"sqlite:///{self.folder}/db"
        self.engine = load(sa.create_engine(address))
        self.addCleanup(self.engine.dispose)
        if self.is_postgres:
            self.addCleanup(self.execute, "DROP SCHEMA public CASCADE; CREATE SCHEMA public")
            self.addCleanup(self.execute, "DROP EXTENSION IF EXISTS inlay CASCADE")

    def execute(self, sql):
        with self.engine.begin() as connection:
            result = connection.execute(sa.text(sql))
            return result.all() if result.returns_rows else None
