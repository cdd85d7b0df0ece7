"""Published tensors that are replaced while a program uses them."""

import asyncio
import re

import numpy as np
import pytest

from harness import ROOT, Daemon
from python.support import PATIENCE_SECONDS, assert_same, eventually, output_of, stopped, values


@pytest.fixture
def put(gpureduce):
    """Replaces "t", and gives what it has published."""

    def replace(*shape, dtype=np.float32, **keywords):
        x = values(*shape, dtype=dtype, seed=next(seeds))
        gpureduce.publish("t", x, replace=True, **keywords)
        return x

    seeds = iter(range(1000))
    yield replace
    if gpureduce.list_published():
        gpureduce.unpublish("t")


def held(gpureduce):
    """Another connection may ask, and overtake the release of a tensor that was just dropped."""
    return gpureduce.status().counters["your_resident_bytes"]


def test_versions(gpureduce, put):
    first = gpureduce.publish("t", [1.0], replace=True)
    assert (first.version, gpureduce.publish("t", [2.0], replace=True).version) == (1, 2)
    put(3, version=10)
    with pytest.raises(gpureduce.ExistsError, match="version 10"):
        put(3, version=10)
    for bad in 0, -1, 1 << 63:
        with pytest.raises(gpureduce.InvalidError, match="version"):
            put(3, version=bad)
    put(4)
    (entry,) = gpureduce.list_published()
    assert (entry.version, entry.series, entry.shape, len(entry)) == (11, first.series, (4,), 7)
    assert (first.version, first.refresh().version, first.shape) == (1, 11, (4,))

    gpureduce.unpublish("t")
    assert gpureduce.publish("t", [1.0]).series not in (0, first.series)
    for use in first.refresh, first.numpy, lambda: gpureduce.sum(first):
        with pytest.raises(gpureduce.LostError):
            use()
    assert (first.shape, gpureduce.resident([1]).version) == ((4,), 0)
    assert gpureduce.sum.with_report([1])[1].version == 0


WAYS = {
    "with_report": lambda operator, *args, **kwargs: operator.with_report(*args, **kwargs),
    "submit": lambda operator, *args, **kwargs: (
        (future := operator.submit(*args, **kwargs)).result(PATIENCE_SECONDS),
        future.report,
    ),
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("options", [{}, {"follows": True}])
@pytest.mark.parametrize("axis", [None, 0, -1])
def test_any_job_on_the_whole_works_after_any_replacement(gpureduce, put, way, options, axis):
    put(3, 4)
    table = gpureduce.open_published("t")
    changes = [((3, 4), "f4"), ((5, 4), "f4"), ((0, 4), "f4"), ((2, 4), "f4"), ((2, 7), "f4")]
    for version, (shape, dtype) in enumerate([*changes, ((2, 7), "f8"), ((6,), "i1")], 2):
        x = put(*shape, dtype=dtype)
        result, report = WAYS[way](gpureduce.sum, table, axis, **options)
        assert_same(result, gpureduce.sum(x, axis))
        assert (report.version, report.series, len(report)) == (version, table.series, 4)
        assert (table.version, table.shape, table.dtype) == (version, shape, dtype)
        eventually(lambda x=x: held(gpureduce) == x.nbytes)


def test_other_operands_may_have_the_new_shape_first(gpureduce, put):
    put(2, 3)
    table = gpureduce.open_published("t")
    x = put(4, 3)
    assert_same(gpureduce.max(table, where=x < 1), x[x < 1].max())
    x, out = put(5, 3), np.zeros(5, "f4")
    gpureduce.max.submit(table, 1, out=out).result()
    assert_same(out, x.max(1))
    put(6, 3)
    with pytest.raises(gpureduce.InvalidError, match="output"):
        gpureduce.max(table, 1, out=out)
    put(7, 3)
    assert gpureduce.max.explain(table, 1).device == "cpu"


def test_a_future_in_an_event_loop(gpureduce, put):
    async def row_sums():
        return await gpureduce.sum.submit(table, 1)

    put(2, 3)
    table = gpureduce.open_published("t")
    x = put(4, 3)
    assert_same(asyncio.run(row_sums()), gpureduce.sum(x, 1))


def test_submit_in_an_event_loop_does_not_wait_for_a_snapshot(gpureduce, daemon, put):
    async def total():
        with stopped(daemon):
            future = gpureduce.sum.submit(table, follows=True)
        return await future

    put(2, 3)
    table = gpureduce.open_published("t")
    x = put(4, 3)
    assert_same(asyncio.run(total()), gpureduce.sum(x))


def test_a_future_that_other_jobs_may_depend_on_is_not_run_later(gpureduce, put):
    put(2, 3)
    table, mask = gpureduce.open_published("t"), gpureduce.resident([True, False, True])
    x = put(4, 3)
    failure = gpureduce.max.submit(table, 1, where=mask).exception(PATIENCE_SECONDS)
    assert isinstance(failure, gpureduce.LostError)
    assert_same(gpureduce.max.submit(table, 1, where=mask).result(), x[:, ::2].max(1))


def test_a_view_is_lost_even_if_it_covered_everything(gpureduce, put):
    put(2, 3)
    table = gpureduce.open_published("t")
    for use in gpureduce.sum, np.asarray, lambda view: gpureduce.sum.submit(view).result():
        views = table[0], table[:2], table.T
        x = put(2, 3)
        for view in views:
            with pytest.raises(gpureduce.LostError, match="replaced"):
                use(view)
        assert_same(table[1].numpy(), x[1])


def test_a_snapshot_stays(gpureduce, put):
    put(1)
    table = gpureduce.open_published("t")
    old = put(2, 3)
    kept = table.snapshot()
    new = put(5, 3)
    assert_same(table.numpy(), new)
    assert_same(kept[1].numpy(), old[1])
    assert (kept.refresh().version, gpureduce.sum.with_report(kept)[1].version) == (2, 2)
    eventually(lambda: held(gpureduce) == old.nbytes + new.nbytes)
    del kept
    eventually(lambda: held(gpureduce) == new.nbytes)
    with pytest.raises(gpureduce.InvalidError, match="by name"):
        gpureduce.resident([1]).snapshot()


@pytest.mark.parametrize("work", ["histogram", "labels", "download"])
def test_a_call_of_several_requests_sees_one_version(gpureduce, put, monkeypatch, work):
    """The name is replaced before each job and each copy."""
    x = np.arange(6)
    table = gpureduce.publish("t", x)
    action = {
        "histogram": lambda given: gpureduce.histogram(given, 3)[0],
        "labels": lambda given: gpureduce.sum(given, 0, labels=given),
        "download": np.asarray,
    }[work]
    expected = action(x)

    def after_a_replacement(function):
        def meddling(*args, **kwargs):
            if kwargs.get("writes") is not True:
                gpureduce.publish("t", np.arange(6) + 100, replace=True)
            return function(*args, **kwargs)

        return meddling

    for owner, name in (gpureduce._session.Session, "run"), (gpureduce.Tensor, "_copy"):
        monkeypatch.setattr(owner, name, after_a_replacement(getattr(owner, name)))
    assert_same(action(table), expected)
    assert table.refresh().version > 1


def test_a_forked_child_follows_too(served):
    source = """
        import multiprocessing
        table = gpureduce.publish("forked", [[1, 2]])
        row, kept = table[0], table.snapshot()

        def attempt(name):
            try:
                result, report = gpureduce.sum.with_report(globals()[name], -1)
                return result.tolist(), report.version, report.series == series
            except gpureduce.LostError:
                return "lost"

        def in_a_child():
            with multiprocessing.get_context("fork").Pool(1) as pool:
                print(*pool.map(attempt, ["table", "row", "kept"]))

        series = table.series
        in_a_child()
        gpureduce.publish("forked", [[1, 2], [3, 4]], replace=True)
        in_a_child()
        for again in [[5, 6]], [[5, 6, 7]]:
            gpureduce.unpublish("forked")
            gpureduce.publish("forked", again)
            in_a_child()
        gpureduce.unpublish("forked")
    """
    assert output_of(source, served).splitlines() == [
        "([3], 1, True) (3, 1, True) ([3], 1, True)",
        "([3, 7], 2, True) lost lost",
        "([11], 1, False) (11, 1, False) ([11], 1, False)",
        "lost lost lost",
    ]


def test_the_samples_of_the_manual(gpureduce, served):
    manual = (ROOT / "docs/replacing.md").read_text()
    source = "".join(re.findall(r"```python\n(.*?)```", manual, re.S))
    promised = re.findall(r"print\(.*\)  # (.*)", source)
    assert promised and output_of(source, served).splitlines() == promised
    gpureduce.unpublish("table")


@pytest.mark.parametrize(
    ("simulator", "clients", "replacements", "rows"),
    [
        (None, 16, 100, 4000),
        pytest.param("hip64", 6, 20, 100, marks=pytest.mark.plain_build),
        pytest.param("cuda", 16, 100, 100, marks=pytest.mark.slow),
    ],
)
def test_clients_search_without_a_pause_through_replacements(
    gpureduce, simulator, clients, replacements, rows
):
    source = f"from python.searchers import main; main({clients}, {replacements}, {rows})"
    with Daemon(simulator=simulator) as daemon:
        printed = output_of(source, {"GPUREDUCE_SOCKET": daemon.socket}, cwd=ROOT / "tests")
    assert printed == f"{replacements + 1} versions answered on {'gpu' if simulator else 'cpu'}\n"


@pytest.mark.parametrize("length", [6, 9 << 20])
def test_reading_needs_no_spare_handle(gpureduce, length):
    x, opened = np.arange(length, dtype=np.float32), []
    with Daemon(buffers_per_connection=8) as daemon:
        gpureduce.connect(daemon.socket)
        table = gpureduce.publish("t", x)
        with pytest.raises(gpureduce.LimitError):
            opened.extend(gpureduce.open_published("t") for _ in range(9))
        opened.pop()  # which leaves a handle for the staging area
        assert_same(table.numpy(), x)
