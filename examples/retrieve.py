#!/usr/bin/env python3
# mypy: disable-error-code="import-not-found"
"""Find the articles that answer a question, by its words and its meaning together.

    make sqlite && pip install sentence-transformers
    examples/retrieve.py "how do I keep a second server up to date?"

Needs a Python whose sqlite3 module can load extensions.
"""

import argparse
import json
import sqlite3
from pathlib import Path

from sentence_transformers import SentenceTransformer

EXAMPLES = Path(__file__).parent


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("question")
    parser.add_argument("--extension", default=str(EXAMPLES.parent / "dist" / "inlay"))
    args = parser.parse_args()
    model = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")

    db = sqlite3.connect(":memory:")
    db.enable_load_extension(True)
    db.load_extension(args.extension)
    db.executescript((EXAMPLES / "articles.sql").read_text(encoding="utf-8"))
    db.executescript("""
        ALTER TABLE articles ADD embedding blob;
        SELECT inlay_create('hybrid', 'articles', 'title^3, body, embedding vector(384)');
    """)

    # Until it has its vector, a row is found by its words alone.
    waiting = db.execute("SELECT id, title, body FROM articles WHERE embedding IS NULL").fetchall()
    with db:
        for key, title, body in waiting:
            embedding = model.encode(f"{title}\n{body}").tobytes()
            db.execute("UPDATE articles SET embedding = ? WHERE id = ?", (embedding, key))

    # "plain", since a question's quotes and hyphens are not meant as operators.
    options = {"vector": model.encode(args.question).tolist(), "syntax": "plain"}
    search = "SELECT _score, title FROM hybrid(?, ?) ORDER BY _score DESC LIMIT 3"
    for score, title in db.execute(search, (args.question, json.dumps(options))):
        print(f"{score:.4f}  {title}")


if __name__ == "__main__":
    main()
