"""`check` gives the same output alone, over processes and on a Dask cluster."""

import sys

import pytest

from toolcall_raw.cli import auditor

from ..support.common import FIXTURES
from ..transcripts.test_files import SKIPPED, SOUND, lines, log


@pytest.fixture(scope="module")
def scheduler():
    from distributed import LocalCluster

    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster:
        yield cluster.scheduler_address


@pytest.fixture
def paths(tmp_path, monkeypatch):
    monkeypatch.setattr(auditor, "PIECE_BYTES", 3000)
    written = b"".join(path.read_bytes() for path in sorted(FIXTURES.glob("transcripts/written/[cp]*.jsonl")))
    records = lines(*[{"messages": SOUND}, {"messages": SKIPPED}] * 20).encode()
    files = {
        "set.jsonl": records + b"\n{broken\n" + written * 3,
        "windows.jsonl": b"\xef\xbb\xbf" + records.replace(b"\n", b"\r\n"),
        "requests.jsonl": lines(*log("openai", 8)).encode(),
        "set-then-requests.jsonl": records + lines(*log("anthropic", 8)).encode() + records,
        "empty.json": b"",
    }
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    assert len(list(auditor.pieces_of(str(tmp_path / "set.jsonl")))) > 5
    return [*(tmp_path / name for name in files), tmp_path / "missing.json", FIXTURES / "logs"]


@pytest.mark.parametrize("form", [[], ["--json"]], ids=["text", "json"])
@pytest.mark.parametrize("mode", ["--jobs", "--scheduler"])
def test_the_output_is_the_same(cli, paths, tmp_path, request, mode, form):
    alone = cli("check", *paths, *form, "--html", tmp_path / "alone.html")
    value = 2 if mode == "--jobs" else request.getfixturevalue("scheduler")
    assert cli("check", *paths, *form, "--html", tmp_path / "shared.html", mode, value) == alone
    assert (tmp_path / "shared.html").read_bytes() == (tmp_path / "alone.html").read_bytes()
    assert "unanswered_call" in alone[1]


def test_wrong_options_are_named(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert "toolcall-raw[cluster]" in cli("check", FIXTURES / "logs", "--scheduler", "127.0.0.1:1")[2]
    assert "at least 1" in cli("check", FIXTURES / "logs", "--jobs", 0)[2]
