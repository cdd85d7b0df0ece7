"""A web service that finds the passages of your text files that best answer a question.

    pip install ./client/python torch transformers "gunicorn>=25.1"
    gpureduced &    # docs/install.md says how to install it
    python client/examples/text_search.py index README.md docs
    python client/examples/text_search.py serve &
    curl -G localhost:8000 --data-urlencode 'q=Why is my GPU not used?' -d k=3

All workers search one table in the daemon. Run `index` again whenever you like.
"""

import argparse
import codecs
import json
import os
import re
import sqlite3
import sys
import time
from collections.abc import Iterator
from contextlib import closing
from http import HTTPStatus
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import parse_qs
from wsgiref.types import StartResponse, WSGIEnvironment

import gpureduce
import numpy as np
import torch
from gunicorn.app.base import BaseApplication
from transformers import AutoModel, AutoTokenizer

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
SUFFIXES = {".txt", ".md", ".rst"}  # of the files that are read in a folder
LONGEST_TEXT = 500  # characters in a passage or a question
LARGEST_K = 50
BATCH = 32

# ---- From files to passages ----


class Passage(NamedTuple):
    file: str
    line: int  # where its paragraph begins
    text: str


def read_text(path: Path) -> str:
    data = path.read_bytes()
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", "replace")
    if b"\0" in data:
        print(f"{str(path)!r} is not text, and is left out", file=sys.stderr)
        return ""
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        print(f"{str(path)!r} is not UTF-8, and is read as Windows-1252", file=sys.stderr)
        return data.decode("cp1252", "replace")


def passages_in(path: Path) -> Iterator[Passage]:
    """Each paragraph is a passage. A long one is cut into several, between words if it can be."""
    if path.is_dir():
        for file in sorted(path.rglob("*")):
            if file.suffix.lower() in SUFFIXES and file.is_file():
                yield from passages_in(file)
        return
    name = os.fsencode(path).decode(errors="replace")
    lines = enumerate(re.split(r"\r\n?|\n", read_text(path)), 1)
    for _, paragraph in groupby(lines, lambda line: line[1].strip() == ""):
        numbers, texts = zip(*paragraph, strict=True)
        words = " ".join(" ".join(texts).split())
        for text in re.findall(rf"\S.{{0,{LONGEST_TEXT - 1}}}(?= |$)|\S{{{LONGEST_TEXT}}}", words):
            yield Passage(name, numbers[0], text)


# ---- From passages to a table ----


class Embedder:
    def __init__(self, model: str) -> None:
        self.tokenizer = AutoTokenizer.from_pretrained(model)
        self.model = AutoModel.from_pretrained(model)

    def __call__(self, texts: list[str]) -> np.ndarray:
        """A text's embedding is the mean over its tokens, without those that pad the batch."""
        embeddings = []
        for at in range(0, len(texts), BATCH):
            batch = self.tokenizer(
                texts[at : at + BATCH], padding=True, truncation=True, return_tensors="pt"
            )
            with torch.no_grad():
                tokens = self.model(**batch).last_hidden_state
            is_real = batch.attention_mask[:, :, None] == 1
            embeddings.append(gpureduce.mean(tokens, axis=1, where=is_real))
        return np.concatenate(embeddings)


class Collection(NamedTuple):
    """A published table, and a folder with the passages of its rows: a file for each version."""

    name: str
    store: Path
    embed: Embedder

    def file_of(self, version: int) -> Path:
        return self.store.absolute() / f"{self.name}.{version}.sqlite"

    def index(self, passages: list[Passage]) -> int:
        passages = sorted(passages, key=lambda passage: len(passage.text))  # for less padding
        table = self.embed([passage.text for passage in passages])

        # The passages are stored first, so whoever learns of a version can find them.
        version = time.time_ns() // 1000
        self.store.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(self.file_of(version))) as database, database:
            database.execute("CREATE TABLE passages (row INTEGER PRIMARY KEY, file, line, text)")
            rows = ((row, *passage) for row, passage in enumerate(passages))
            database.executemany("INSERT INTO passages VALUES (?, ?, ?, ?)", rows)
        gpureduce.publish(self.name, table, replace=True, version=version)

        for file in self.store.iterdir():
            found = re.fullmatch(rf"{re.escape(self.name)}\.(\d+)\.sqlite", file.name)
            if found and int(found[1]) < version:
                file.unlink(missing_ok=True)
        return version

    def look_up(self, version: int, rows: list[int]) -> list[Passage]:
        address = f"{self.file_of(version).as_uri()}?immutable=1&mode=ro"
        select = "SELECT file, line, text FROM passages WHERE row = ?"
        with closing(sqlite3.connect(address, uri=True)) as database:
            return [Passage(*database.execute(select, [row]).fetchone()) for row in rows]

    def search(self, question: str, k: int) -> dict[str, Any]:
        query = self.embed([question])[0]
        table = gpureduce.open_published(self.name)  # anew, since the daemon may have restarted
        while True:
            (scores, rows), report = gpureduce.search.with_report(table, query, k, metric="cosine")
            try:
                passages = self.look_up(report.version, rows[rows >= 0].tolist())
            except sqlite3.OperationalError:
                if table.refresh().version == report.version:
                    raise
                continue  # that version was replaced, and its file removed, since it answered
            found = zip(scores.tolist(), passages, strict=False)
            answers = [{"score": score, **passage._asdict()} for score, passage in found]
            return {"version": report.version, "answers": answers}


# ---- The service ----


class Service(BaseApplication):
    def __init__(self, collection: Collection, **settings: object) -> None:
        self.collection, self.settings = collection, settings
        super().__init__()

    def load_config(self) -> None:
        for name, value in self.settings.items():
            self.cfg.set(name, value)

    def load(self) -> object:
        return self.respond

    def respond(self, request: WSGIEnvironment, start: StartResponse) -> list[bytes]:
        status, content = self.answer(request)
        body = json.dumps(content, indent=2).encode() + b"\n"
        headers = {"Content-Type": "application/json", "X-Content-Type-Options": "nosniff"}
        headers |= {"Content-Length": str(len(body)), "Allow": "GET"}
        start(f"{status.value} {status.phrase}", list(headers.items()))
        return [body]

    def answer(self, request: WSGIEnvironment) -> tuple[HTTPStatus, object]:
        if request["PATH_INFO"] != "/":
            return HTTPStatus.NOT_FOUND, {"error": "ask /?q=QUESTION&k=5"}
        if request["REQUEST_METHOD"] != "GET":
            return HTTPStatus.METHOD_NOT_ALLOWED, {"error": "use GET"}
        try:
            question, k = parse_request(request["QUERY_STRING"])
        except ValueError as error:
            return HTTPStatus.BAD_REQUEST, {"error": str(error)}
        try:
            return HTTPStatus.OK, self.collection.search(question, k)
        except (gpureduce.Error, sqlite3.Error) as error:
            print(f"cannot search: {error}", file=request["wsgi.errors"])
            return HTTPStatus.SERVICE_UNAVAILABLE, {"error": "the index is not available"}


def parse_request(query: str) -> tuple[str, int]:
    try:
        fields = parse_qs(query.encode("latin-1").decode(), errors="strict")
    except UnicodeError:
        raise ValueError("the request must be UTF-8") from None
    question, k = fields.get("q", [""])[-1].strip(), fields.get("k", ["5"])[-1]
    if not 1 <= len(question) <= LONGEST_TEXT:
        raise ValueError(f"q must be a question of 1 to {LONGEST_TEXT} characters")
    if not re.fullmatch("[0-9]{1,9}", k) or not 1 <= int(k) <= LARGEST_K:
        raise ValueError(f"k must be a number from 1 to {LARGEST_K}")
    return question, int(k)


# ---- The commands ----


def parse_arguments(words: list[str]) -> argparse.Namespace:
    both = argparse.ArgumentParser(add_help=False)
    both.add_argument("--model", default=MODEL, help="on the Hugging Face hub, or a folder")
    both.add_argument("--name", default="passages", help="of the published table")
    both.add_argument("--store", default="passages", type=Path, help="a folder for the passages")
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    commands = parser.add_subparsers(dest="command", required=True)
    index = commands.add_parser("index", parents=[both], help="publish a new table")
    index.add_argument("paths", nargs="+", type=Path, help="text files, or folders of them")
    serve = commands.add_parser("serve", parents=[both], help="answer /?q=QUESTION&k=5")
    serve.add_argument("--bind", default="127.0.0.1:8000", metavar="HOST:PORT")
    serve.add_argument("--workers", default=4, type=int)
    return parser.parse_args(words)


def main(arguments: argparse.Namespace) -> None:
    # Name the socket: if none is found, the package starts a daemon that ends with this process.
    own = Path(os.environ.get("XDG_RUNTIME_DIR", "/run"), "gpureduce/socket")
    usual = own if own.exists() else "/run/gpureduce/socket"
    gpureduce.connect(os.environ.get("GPUREDUCE_SOCKET") or usual)

    if arguments.command == "serve":
        torch.set_num_threads(1)  # the workers share the cores, and threads do not survive a fork
    collection = Collection(arguments.name, arguments.store, Embedder(arguments.model))
    if arguments.command == "serve":
        limits = {"limit_request_line": 8190, "control_socket_disable": True}
        Service(collection, bind=arguments.bind, workers=arguments.workers, **limits).run()
    elif passages := [passage for path in arguments.paths for passage in passages_in(path)]:
        print(f"published {len(passages)} passages as version {collection.index(passages)}")
    else:
        sys.exit(f"found no text; in folders, it looks for {', '.join(sorted(SUFFIXES))}")


if __name__ == "__main__":
    try:
        main(parse_arguments(sys.argv[1:]))
    except (OSError, gpureduce.Error, sqlite3.Error) as error:
        sys.exit(f"{sys.argv[0]}: {error}")
