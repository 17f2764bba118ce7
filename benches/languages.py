#!/usr/bin/env python3
"""Measure how well Inlay finds text in many languages, on two public data sets.

`stems` takes a checkout of snowballstem/snowball-data. It makes a row of each word, and counts the
words whose query misses a row that Snowball's own output gives the same stem.

`questions` takes a checkout of google-deepmind/xquad. It makes a row of each paragraph, and gives
nDCG@10 of the paragraph that a question was asked about, beside Lucene's analyzer for the language.
"""

import argparse
import json
import math
import random
import sqlite3
import subprocess
import tempfile
import unicodedata
from collections import defaultdict
from pathlib import Path

# By XQuAD's tag: Inlay's language, and the class under org.apache.lucene.analysis.
XQUAD = {
    "ar": ("arabic", "ar.ArabicAnalyzer"),
    "de": ("german", "de.GermanAnalyzer"),
    "el": ("greek", "el.GreekAnalyzer"),
    "en": ("english", "en.EnglishAnalyzer"),
    "es": ("spanish", "es.SpanishAnalyzer"),
    "hi": ("hindi", "hi.HindiAnalyzer"),
    "ro": ("romanian", "ro.RomanianAnalyzer"),
    "ru": ("russian", "ru.RussianAnalyzer"),
    "th": ("none", "th.ThaiAnalyzer"),
    "tr": ("turkish", "tr.TurkishAnalyzer"),
    "vi": ("none", "standard.StandardAnalyzer"),
    "zh": ("none", "cjk.CJKAnalyzer"),
}
OLDER_ALGORITHMS = {"dutch_porter", "lovins", "porter"}
PLAIN_LETTERS = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "ß": "ss"})


def index(extension: Path, language: str, texts: list[str]) -> sqlite3.Connection:
    """Return a database whose index `s` has each text under its place in the list."""
    db = sqlite3.connect(":memory:", isolation_level=None)
    db.enable_load_extension(True)
    db.load_extension(str(extension.resolve()))
    db.execute("CREATE TABLE t (id integer PRIMARY KEY, body text)")
    db.executemany("INSERT INTO t VALUES (?, ?)", enumerate(texts))
    db.execute("SELECT inlay_create('s', 't', 'body', json_object('language', ?))", [language])
    return db


def without_accents(word: str) -> str:
    """Return a Latin or Greek word as it is typed on a keyboard that has no accents."""
    if not any("LATIN" in name or "GREEK" in name for name in map(name_of, word)):
        return word
    letters = unicodedata.normalize("NFD", word.translate(PLAIN_LETTERS))
    return "".join(letter for letter in letters if not unicodedata.combining(letter))


def name_of(letter: str) -> str:
    return unicodedata.name(letter, "")


def stems(args: argparse.Namespace) -> None:
    print(
        "| Language | Forms | Split, as written | Split, without accents |\n| --- | --- | --- | --- |"
    )
    for output in sorted(args.data.glob("*/output.txt")):
        language = output.parent.name
        if language in OLDER_ALGORITHMS or (args.only and language not in args.only):
            continue
        words = output.with_name("voc.txt").read_text().splitlines()
        families = defaultdict(set)
        for row, stem in enumerate(output.read_text().splitlines()):
            if any(map(str.isalnum, words[row])):
                families[stem].add(row)
        forms = [(row, rows) for rows in families.values() if len(rows) > 1 for row in rows]
        if args.sample and len(forms) > args.sample:
            forms = random.Random(1).sample(forms, args.sample)
        db = index(args.extension, language, words)
        search = """SELECT id FROM s(?, '{"syntax": "plain"}')"""
        shares = []
        for spell in (str, without_accents):
            split = []
            for row, rows in forms:
                missed = rows - {found for (found,) in db.execute(search, [spell(words[row])])}
                if missed:
                    split.append(f"{spell(words[row])} misses {words[min(missed)]}")
            shares.append(f"{len(split) / len(forms):.2%}")
            if args.show and split:
                print(*split[:: len(split) // 5 + 1], sep="; ")
        print(f"| {language} | {len(forms):,} | {' | '.join(shares)} |", flush=True)


def ndcg(rankings: list[list[int]], answers: list[int]) -> float:
    """Return the mean nDCG of rankings that each have one right row."""
    pairs = zip(rankings, answers, strict=True)
    gains = [1 / math.log2(2 + top.index(row)) for top, row in pairs if row in top]
    return sum(gains) / len(answers)


def lucene(home: Path, analyzer: str, texts: list[str], queries: list[str]) -> list[list[int]]:
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, "texts"), Path(folder, "queries")]
        for file, lines in zip(files, [texts, queries], strict=True):
            file.write_text("".join(" ".join(line.split()) + "\n" for line in lines))
        java: list[str | Path] = [home / "bin/java", "-cp", home / "libexec/opensearch/lib/*"]
        program = Path(__file__).with_name("LuceneRanking.java")
        output = subprocess.check_output(
            [*java, program, *files, "10", analyzer], text=True, stderr=subprocess.DEVNULL
        )
    return [[line - 1 for line in json.loads(top)] for top in output.splitlines()]


def questions(args: argparse.Namespace) -> None:
    print("| Language | Inlay | Lucene |\n| --- | --- | --- |")
    for tag, (language, analyzer) in XQUAD.items():
        if args.only and tag not in args.only:
            continue
        articles = json.loads((args.data / f"xquad.{tag}.json").read_text())["data"]
        paragraphs = [paragraph for article in articles for paragraph in article["paragraphs"]]
        texts = [paragraph["context"] for paragraph in paragraphs]
        queries = [asked["question"] for paragraph in paragraphs for asked in paragraph["qas"]]
        answers = [row for row, paragraph in enumerate(paragraphs) for _ in paragraph["qas"]]
        db = index(args.extension, language, texts)
        search = """SELECT id FROM s(?, '{"syntax": "plain"}') ORDER BY _score DESC LIMIT 10"""
        rankings = [[[row for (row,) in db.execute(search, [query])] for query in queries]]
        if args.lucene:
            rankings.append(lucene(args.lucene, analyzer, texts, queries))
        scores = " | ".join(f"{ndcg(ranking, answers):.3f}" for ranking in rankings)
        print(f"| {tag} | {scores} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("measure", choices=["stems", "questions"])
    parser.add_argument("data", type=Path)
    parser.add_argument("--extension", type=Path, default=Path("dist/inlay.so"))
    parser.add_argument("--lucene", type=Path, help="where conda-forge's opensearch is installed")
    parser.add_argument("--only", nargs="*", help="languages, as the data set names them")
    parser.add_argument("--sample", type=int, help="the most forms to try in a language")
    parser.add_argument("--show", action="store_true", help="print some of the split forms")
    args = parser.parse_args()
    (stems if args.measure == "stems" else questions)(args)


if __name__ == "__main__":
    main()
