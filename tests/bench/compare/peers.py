"""SQLite FTS5, tantivy and ripgrep on the same text. Both indexes store it, and rank messages."""

import sqlite3
import subprocess
import sys

import tantivy

from tests.bench.compare.timing import megabytes_on_disk


class Peer:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)

    def open(self, texts):
        """Load the texts, unless an earlier run has."""
        if (done := self.folder / "loaded").exists():
            self.reopen()
        else:
            self.load(texts)
            done.touch()

    def megabytes(self):
        return megabytes_on_disk(self.folder)

    def expression(self, query):
        return (" AND " if query.is_lookup else " OR ").join(f'"{word}"' for word in query.words)

    def run(self, query):
        """The same search as a whole process."""
        command = [sys.executable, "-c", self.program, self.folder, self.expression(query)]
        subprocess.run(command, check=True, capture_output=True)


class Fts5(Peer):
    name = "SQLite FTS5"
    statement = "select rowid, substr(body, 1, 60) from t where t match ? order by rank limit 10"
    program = (
        "import sqlite3, sys\n"
        f"print(sqlite3.connect(sys.argv[1] + '/db').execute({statement!r}, sys.argv[2:]).fetchall())"
    )

    def load(self, texts):
        self.db = sqlite3.connect(self.folder / "db")
        self.db.execute("create virtual table t using fts5(body, tokenize='porter unicode61')")
        self.db.executemany("insert into t values (?)", ((text,) for text in texts))
        self.db.commit()

    def reopen(self):
        self.db = sqlite3.connect(self.folder / "db")

    def search(self, query):
        return self.db.execute(self.statement, [self.expression(query)]).fetchall()


class Tantivy(Peer):
    name = "tantivy"
    program = (
        "import sys, tantivy\n"
        "index = tantivy.Index.open(sys.argv[1])\n"
        "searcher = index.searcher()\n"
        "hits = searcher.search(index.parse_query(sys.argv[2], ['body']), 10, count=False).hits\n"
        "print([searcher.doc(address)['body'][0][:60] for _, address in hits])"
    )

    def load(self, texts):
        """A message's place among the others stands for its date."""
        schema = tantivy.SchemaBuilder()
        schema.add_text_field("body", stored=True, tokenizer_name="en_stem")
        schema.add_integer_field("place", fast=True, indexed=True)
        self.index = tantivy.Index(schema.build(), path=str(self.folder))
        self.add(texts)

    def reopen(self):
        self.index = tantivy.Index.open(str(self.folder))
        self.searcher = self.index.searcher()

    def add(self, texts):
        writer = self.index.writer()
        for place, text in enumerate(texts):
            writer.add_document(tantivy.Document(body=text, place=place))
        writer.commit()
        writer.wait_merging_threads()
        self.index.reload()
        self.searcher = self.index.searcher()

    def search(self, query):
        return self.top_ten(self.expression(query))

    def top_ten(self, expression):
        hits = self.searcher.search(self.index.parse_query(expression, ["body"]), 10, count=False).hits
        return [self.searcher.doc(address)["body"][0][:60] for _, address in hits]


class Ripgrep(Peer):
    name = "ripgrep"

    def load(self, texts):
        with open(self.folder / "text", "w", encoding="utf-8") as file:
            file.writelines(text + "\n" for text in texts)

    def count(self, pattern, *flags):
        command = ["rg", "--count", "--text", "--ignore-case", *flags, "--", pattern, self.folder / "text"]
        assert subprocess.run(command, capture_output=True).returncode < 2
