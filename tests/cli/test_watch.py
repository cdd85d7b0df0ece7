"""gpureduce watch, and top where its output is not a terminal."""

import os
import signal
import time

import numpy as np
import pytest

from cli.support import HOSTILE_NAME, HOSTILE_NAME_SHOWN, Cli, Stranger, running, worker
from harness import Daemon


@pytest.fixture
def cli(tmp_path):
    """A daemon that has nothing left to tell of an earlier test."""
    with Daemon() as daemon:
        yield Cli(daemon, tmp_path)


def of_kind(kind):
    return lambda line: line["kind"] == kind


def test_watch_prints_the_life_of_a_client(cli):
    with running(cli, "watch") as watch:
        (first,) = watch.json_until(of_kind("watching"))
        assert first["instance_id"] == cli.daemon.status()["instance_id"]
        watch.json_until(of_kind("disconnected"))
        with worker(cli, HOSTILE_NAME, runs=3) as work:
            (connected,) = watch.json_until(of_kind("connected"))
        *jobs, disconnected = watch.json_until(of_kind("disconnected"))
    assert connected["process"] == HOSTILE_NAME_SHOWN
    assert abs(connected["time_ns"] - time.time_ns()) < 600e9
    who = {"client": connected["client"], "pid": work.pid, "uid": os.geteuid()}
    what = {"kind": "job", "status": "ok", "op": "sum", "dtype": "f32", "device": "cpu"}
    assert who.items() <= disconnected.items() and len(jobs) == 3
    assert all(
        (who | what | {"bytes": 4096, "batch": 1, "sharers": 1}).items() <= job.items()
        for job in jobs
    )


def test_watch_gives_the_reason_of_a_failure_and_ends_at_its_count(cli):
    with running(cli, "watch", "--count", 2) as watch:
        watch.json_until(of_kind("watching"))
        message = cli.refusal(75, "softmax", np.ones((2048, 1024), "f4"), "--deadline", 1e-6)
        _, job = watch.json_until(of_kind("job"))
        assert watch.process.wait(30) == 0 and watch.unread + watch.process.stdout.read() == b""
    assert job["status"] == "deadline" and job["message"] in message


def test_watch_says_that_it_fell_behind(cli):
    with running(cli, "watch") as watch, worker(cli, runs=2000) as work:
        watch.json_until(of_kind("watching"))
        watch.process.send_signal(signal.SIGSTOP)
        # More than the sockets between the two can hold, in more than a few messages.
        for _ in range(8):
            work()
            time.sleep(0.05)
        watch.process.send_signal(signal.SIGCONT)
        watch.json_until(lambda line: line["kind"] == "lost" and line["messages"] > 0)


def test_both_follow_a_restart(tmp_path):
    with Daemon() as daemon:
        cli = Cli(daemon, tmp_path)
        with (
            running(cli, "watch") as watch,
            running(cli, "top", "--json", "--interval", 0.1) as top,
        ):
            (before,) = watch.json_until(of_kind("watching"))
            top.json_until(lambda update: update["running"])
            daemon.process.send_signal(signal.SIGHUP)
            assert "reload" in watch.json_until(of_kind("notice"))[-1]["message"]
            daemon.process.kill()
            daemon.stop(expect=-signal.SIGKILL)
            watch.json_until(of_kind("gone"))
            top.json_until(lambda update: not update["running"])

            daemon.start()
            after = watch.json_until(of_kind("watching"))[-1]
            assert after["instance_id"] != before["instance_id"]
            top.json_until(lambda update: update["running"])
            with worker(cli) as work:
                assert "lost" not in {line["kind"] for line in watch.json_until(of_kind("job"))}
                top.json_until(lambda update: work.pid in [c["pid"] for c in update["clients"]])


def test_top_counts_each_job_of_its_time_once(cli):
    with worker(cli) as work, running(cli, "top", "--json", "--interval", 0.1) as top:
        (quiet,) = top.json_until(lambda update: True)
        assert [(row["pid"], row["jobs"]) for row in quiet["clients"]] == [(work.pid, 0)]
        for _ in range(3):
            work()
            cli("sum", np.ones(1023, "f4"))
        rows = []

        def has_seen_all(update):
            for row in update["clients"]:
                assert row["jobs_per_second"] == pytest.approx(
                    row["jobs"] / update["seconds"], 1e-4
                )
                rate = row["bytes"] / update["seconds"] / 1e9
                assert row["gb_per_second"] == pytest.approx(rate, 1e-4)
            rows.extend(update["clients"])
            return sum(row["jobs"] for row in rows) >= 33

        top.json_until(has_seen_all)
        for _ in range(2):
            top.json_until(has_seen_all)
    assert sum(row["jobs"] for row in rows if row["pid"] == work.pid) == 30
    assert sum(row["bytes"] for row in rows) == 33 * 4096
    assert all(row["batch"] == row["sharers"] == (1 if row["jobs"] else None) for row in rows)


@pytest.mark.slow
def test_top_does_not_take_a_late_farewell_for_new_work(cli):
    with worker(cli) as work, running(cli, "top", "--json", "--interval", 0.1) as top:
        top.json_until(lambda update: True)
        top.process.send_signal(signal.SIGSTOP)
        work()
        os.kill(work.pid, signal.SIGKILL)
        time.sleep(2.2)  # longer than top remembers a client that has gone
        top.process.send_signal(signal.SIGCONT)
        (ended,) = top.json_until(lambda update: any(c["ended"] for c in update["clients"]))[-1][
            "clients"
        ]
    assert (ended["ended"], ended["jobs"], ended["pid"]) == (1, 10, 0)


def test_top_prints_plain_tables_into_a_pipe(cli):
    with worker(cli, HOSTILE_NAME) as work:
        text = cli("top", "--interval", 0.1, "--count", 2).stdout
    tables = [table.split("\n") for table in text.strip().split("\n\n")]
    assert len(tables) == 2 and all(line.isprintable() for line in text.split("\n"))
    _, summary, heading, row = tables[0]
    assert summary == "1 client, 0 jobs/s, 0 GB/s, 0 failed"
    assert heading.split()[3:9] == ["JOBS/S", "GB/S", "QUEUE", "RUN", "BATCH", "SHARERS"]
    assert row.split()[0] == str(work.pid) and HOSTILE_NAME_SHOWN[:16] in row


@pytest.mark.parametrize("command", ["top", "watch"])
def test_an_ordinary_user_is_told_why_not(cli, command):
    assert "only the daemon's own user and root" in Stranger(cli.daemon).refusal(77, command)


def test_a_daemon_without_a_stream(tmp_path):
    tmp_path.chmod(0o755)
    with Daemon(events_dir=tmp_path) as daemon:
        assert "publishes no events" in Cli(daemon, tmp_path).refusal(69, "watch")
