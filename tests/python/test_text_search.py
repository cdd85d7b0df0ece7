"""client/examples/text_search.py, with all-MiniLM-L6-v2 and under gunicorn."""

import http.client
import json
import os
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from urllib.parse import urlencode

import numpy as np
import pytest

from harness import ROOT, Daemon
from python.support import PACKAGE_PATH, eventually

pytestmark = pytest.mark.slow

FACTS = {
    "What do bees make?": "Honey is produced in hives, from the nectar of flowers.",
    "How do I get to the coast?": "A train to the seaside leaves every morning at seven.",
    "Why does bread rise?": "Yeast ferments the sugar in dough, and the gas makes it swell.",
    "Which planet has rings?": "Saturn is circled by bands of ice and rock.",
}
MARKUP = '<script>alert("x")</script> \x1b[2J\'); DROP TABLE passages; --'


def command(*words):
    return [sys.executable, ROOT / "client/examples/text_search.py", *words]


def environment(daemon):
    return os.environ | {"GPUREDUCE_SOCKET": daemon.socket, "PYTHONPATH": str(PACKAGE_PATH)}


class Server:
    """Three workers, on a port that the system chooses, and with the model in a folder."""

    def __init__(self, daemon, folder):
        self.daemon, self.folder, self.log = daemon, folder, folder / "log"
        words = "serve", "--bind", "127.0.0.1:0", "--workers", "3", "--model", "model"
        with open(self.log, "w") as log:
            self.process = subprocess.Popen(
                command(*words), env=environment(daemon), cwd=folder, stderr=log
            )

    def wait_for_port(self):
        def address():
            assert self.process.poll() is None, self.log.read_text()
            return re.search(r"Listening at: http://127\.0\.0\.1:(\d+) ", self.log.read_text())

        eventually(address)
        self.port = int(address()[1])

    def request(self, target, method="GET"):
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)) as connection:
            connection.request(method, target)
            response = connection.getresponse()
            return response, response.read()

    def ask(self, question, k=5, status=200):
        response, body = self.request("/?" + urlencode({"q": question, "k": k}))
        assert response.status == status, (body, self.log.read_text())
        return json.loads(body)


@pytest.fixture(scope="module")
def server(text_search, embed, tmp_path_factory):
    folder = tmp_path_factory.mktemp("service")
    embed.model.save_pretrained(folder / "model")
    embed.tokenizer.save_pretrained(folder / "model")
    with Daemon() as daemon:
        server = Server(daemon, folder)
        try:
            server.wait_for_port()
            yield server
        finally:
            server.process.terminate()
            server.process.wait(60)
    assert "Traceback" not in server.log.read_text()


@pytest.fixture
def collection(gpureduce, text_search, embed, server):
    """What the server answers from, for indexing without the start of another Python."""
    gpureduce.connect(server.daemon.socket)
    return text_search.Collection("passages", server.folder / "passages", embed)


def index(text_search, collection, texts):
    return collection.index([text_search.Passage("made", 1, text) for text in texts])


def test_padding_does_not_change_an_embedding(gpureduce, embed):
    import torch

    texts = ["Rain.", " ".join(FACTS.values())]
    for text, pooled in zip(texts, embed(texts), strict=True):
        with torch.no_grad():
            alone = embed.model(**embed.tokenizer(text, return_tensors="pt")).last_hidden_state
        np.testing.assert_allclose(pooled, alone[0].double().mean(0), atol=1e-5)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_text_as_people_save_it(text_search, tmp_path, encoding, newline):
    text = "Café\tau\n  lait, 3 €\n \n\n“Second”".replace("\n", newline)
    (tmp_path / "a.TXT").write_bytes(text.encode(encoding))
    found = [passage[1:] for passage in text_search.passages_in(tmp_path)]
    assert found == [(1, "Café au lait, 3 €"), (5, "“Second”")]


def test_long_paragraphs_are_cut_and_nothing_is_lost(text_search, tmp_path):
    words = " ".join(f"word{number}" for number in range(400))
    (tmp_path / "long").write_text(f"{words}\n\n{'字' * 1001}")
    texts = [passage.text for passage in text_search.passages_in(tmp_path / "long")]
    assert " ".join(texts[:-3]) == words and texts[-3:] == ["字" * 500, "字" * 500, "字"]
    assert max(map(len, texts)) == 500


def test_it_listens_only_on_this_host_by_default(text_search):
    assert text_search.parse_arguments(["serve"]).bind.startswith("127.0.0.1:")


def test_index_and_ask(server):
    def run(*paths):
        options = {"env": environment(server.daemon), "cwd": server.folder, "timeout": 600}
        return subprocess.run(command("index", *paths), capture_output=True, text=True, **options)

    notes = server.folder / "notes/deep"
    notes.mkdir(parents=True)
    (notes / "facts.md").write_text("\n\n".join(FACTS.values()))
    (notes / os.fsdecode(b"\xff.txt")).write_text(MARKUP)
    (notes / "picture.txt").write_bytes(b"\x89PNG\0\0")
    (notes / "empty.txt").touch()
    done = run("notes", ROOT / "docs/isolation.md")
    assert done.returncode == 0 and "picture.txt' is not text" in done.stderr, done.stderr

    for number, (question, fact) in enumerate(FACTS.items()):
        found = server.ask(question, 3)
        best, *others = found["answers"]
        place = {"file": "notes/deep/facts.md", "line": 2 * number + 1, "text": fact}
        assert best == place | {"score": best["score"]} and best["score"] > others[0]["score"]
        assert len(others) == 2 and done.stdout.endswith(f" version {found['version']}\n")
    assert server.ask("Can another user read my data?")["answers"][0]["file"].endswith("ion.md")

    response, body = server.request("/?" + urlencode({"q": MARKUP, "k": 1}))
    assert json.loads(body)["answers"][0]["text"] == MARKUP and b"\x1b" not in body
    assert response.headers["Content-Type"] == "application/json"
    assert response.headers["X-Content-Type-Options"] == "nosniff"

    failed = run(notes / "empty.txt")
    assert failed.returncode == 1 and "found no text" in failed.stderr
    assert server.ask("honey")["version"] == found["version"]


@pytest.mark.parametrize(
    ("target", "status", "cause"),
    [
        ("/", 400, "q must be"),
        ("/?q=+", 400, "q must be"),
        ("/?q=" + "a" * 501, 400, "1 to 500 characters"),
        ("/?q=%ff", 400, "UTF-8"),
        *((f"/?q=a&k={k}", 400, "from 1 to 50") for k in (0, 51, -1, 1.5, "%C2%B2", "9" * 5000)),
        ("/passages/", 404, "ask /?q="),
        ("/?q=" + "a" * 9000, 414, "too large"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_refusals(server, target, status, cause):
    response, body = server.request(target)
    assert response.status == status and cause in body.decode()


def test_requests_at_the_limits(text_search, collection, server):
    index(text_search, collection, FACTS.values())
    assert server.request("/?q=a", "DELETE")[0].status == 405
    for question in "🐝" * 500, "한" * 500, "\0":
        assert len(server.ask(question, 50)["answers"]) == len(FACTS)


def test_indexing_while_it_serves(text_search, collection, server):
    """Each version has the facts in other rows, among passages that name it."""

    def publish(number):
        filler = [f"Edition {number}" + "!" * length for length in range(0, 7 * number, 5)]
        editions[index(text_search, collection, [*FACTS.values(), *filler])] = number

    def keep_asking(question):
        while not is_over.is_set():
            found = server.ask(question, 50)
            assert found["answers"][0]["text"] == FACTS[question]
            answers.append(found)

    editions, answers, is_over = {}, [], threading.Event()
    publish(1)
    with ThreadPoolExecutor(len(FACTS)) as pool:
        clients = [pool.submit(keep_asking, question) for question in FACTS]
        try:
            for number in range(2, 21):
                eventually(
                    lambda: (
                        any(client.done() for client in clients)
                        or max(editions) in [found["version"] for found in answers]
                    )
                )
                publish(number)
        finally:
            is_over.set()
        for client in clients:
            client.result()
    for found in answers:
        texts = " ".join(answer["text"] for answer in found["answers"])
        assert set(re.findall(r"Edition (\d+)", texts)) == {str(editions[found["version"]])}
    assert len({found["version"] for found in answers}) >= 19
    assert len(list(collection.store.iterdir())) == 1
    print(f"\n{len(answers)} answers from {len(editions)} versions")


def test_a_version_that_goes_just_after_it_answered(text_search, collection, monkeypatch):
    index(text_search, collection, FACTS.values())
    look_up, versions = text_search.Collection.look_up, []

    def late(self, version, rows):
        if not versions:
            versions.append(index(text_search, collection, ["Bees make wax, too."]))
        return look_up(self, version, rows)

    monkeypatch.setattr(text_search.Collection, "look_up", late)
    found = collection.search("What do bees make?", 1)
    assert (found["version"], found["answers"][0]["text"]) == (*versions, "Bees make wax, too.")


def test_it_recovers_from_lost_passages_and_from_a_restart(text_search, collection, server):
    collection.file_of(index(text_search, collection, FACTS.values())).unlink()
    assert "not available" in server.ask("bees", status=503)["error"]
    server.daemon.stop()
    server.ask("bees", status=503)
    server.daemon.start()
    server.ask("bees", status=503)
    version = index(text_search, collection, FACTS.values())
    for _ in range(10):
        assert server.ask("bees")["version"] == version
