import json
import re
import shlex
import subprocess
import sys

from click.testing import CliRunner
from sqlite_utils.cli import cli
from support import ODD_COLUMN, ODD_TABLE, REPOSITORY, DatasetteTest


class CommandsTest(DatasetteTest):
    def run_command(self, command, *words, exit_code=0):
        result = CliRunner().invoke(cli, [command, str(self.site), *words], catch_exceptions=False)
        self.assertEqual(result.exit_code, exit_code, result.output)
        return result.output

    def search(self, *words):
        return json.loads(self.run_command("inlay-search", *words))

    def test_the_manual(self):
        page = (REPOSITORY / "docs/datasette.md").read_text()

        def blocks(language):
            return "".join(re.findall(f"```{language}\n(.*?)```", page, re.DOTALL))

        (self.folder / "examples").symlink_to(REPOSITORY / "examples")
        for line in blocks("sh").splitlines():
            command = [sys.executable, "-m", "sqlite_utils", *shlex.split(line)[1:]]
            printed = subprocess.check_output(command, cwd=self.folder)
        self.assertEqual(json.loads(printed), [{"title": "Treasure Island"}])
        self.serve([self.folder / "books.db"])
        *searches, completion = (self.get(path).json() for path in blocks("text").splitlines())
        self.assertEqual([found["rows"][0][1] for found in searches], ["Treasure Island"] * 2)
        self.assertEqual(completion, json.loads(blocks("json")))

    def test_by_default_text_is_searched_and_completed(self):
        self.run_command("inlay-create", "plain")
        self.assertEqual(self.search("plain", "foxes", "--limit", "1"), [{"id": 2, "body": "fox"}])
        self.assertEqual(self.counts("a lo"), [("a long note about a fox", 1)])

    def test_creating_again_redefines(self):
        self.run_command("inlay-create", "people", "country", "--options", '{"language": "none"}')
        self.assertEqual(self.search("people", "bread"), [])
        self.assertEqual(self.search("people", "peru", "-c", "id"), [{"id": 6}])

    def test_columns_options_and_formats(self):
        [hit] = self.search("people", "rye", "-c", "joined", "-c", "_score")
        [score] = self.sql("SELECT _score FROM people_search('rye')")
        self.assertEqual(hit, {"joined": "2023-11-20", "_score": score})
        by_rate = ["--options", '{"sort": "rate"}', "-c", "id", "--csv"]
        printed = self.run_command("inlay-search", "people_search", "bread", *by_rate)
        self.assertEqual(printed.split(), ["id", "6", "2", "1"])

    def test_odd_names(self):
        self.run_command("inlay-create", ODD_TABLE, ODD_COLUMN, "--name", "a.b'c")
        for name in (ODD_TABLE, "a.b'c"):
            found = self.search(name, "kiwi ';", "-c", ODD_COLUMN)
            self.assertEqual(found, [{ODD_COLUMN: "kiwi"}, {ODD_COLUMN: "kiwi and other fruit"}])

    def test_errors_name_the_cause(self):
        for words, message in [
            (["inlay-search", "plain", "fox"], "make one with inlay-create"),
            (["inlay-search", "people", "fox", "-c", "nmae"], "choose from: id, name"),
            (["inlay-search", "people", "fox", "--options", '{"fuzy": 1}'], "fuzzy"),
            (["inlay-create", "plain", "bdy"], "body"),
            (["inlay-create", "nothing"], "nothing"),
            (["inlay-create", "plain", "--name", "notes_search"], "is an index of notes"),
        ]:
            self.assertIn(message, self.run_command(*words, exit_code=1))
