"""The store's one rule, under any sequence of runs, edits and kills."""

import os
import signal
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mrfseg.study.store import Entry, InTheWay, Superseded
from tests.cli.support import snapshot

NAMES = ["labels", "bias", "report"]
RUN = st.tuples(
    st.just("run"), st.integers(0, 2), st.booleans(), st.booleans(), st.none() | st.integers(0, 14)
)
EDIT = st.tuples(st.sampled_from(["edit", "delete"]), st.sampled_from(NAMES))


class Killed(BaseException):
    pass


def killed_after(steps, patch):
    """Let so many changes to the disk happen, and then none at all, as after SIGKILL."""
    left = [steps]

    def mortal(change):
        def call(*arguments, **options):
            left[0] -= 1
            if left[0] < 0:
                raise Killed
            return change(*arguments, **options)

        return call

    for name in ("replace", "unlink", "fsync"):
        patch.setattr(os, name, mortal(getattr(os, name)))


@settings(max_examples=300)
@given(steps=st.lists(RUN | EDIT, max_size=8))
def test_no_sequence_loses_the_users_bytes_or_blocks_on_ours(steps, tmp_path_factory):
    folder = tmp_path_factory.mktemp("store")
    entry = Entry(folder, "report")
    for number, (action, *details) in enumerate(steps):
        if action == "edit":
            (folder / details[0]).write_text(f"mine {number}")
            continue
        if action == "delete":
            (folder / details[0]).unlink(missing_ok=True)
            continue
        version, bias, overwrite, life = details
        files = {name: f"{name} {version}".encode() for name in NAMES if bias or name != "bias"}
        before = snapshot(folder)
        mine = {name: text for name, text in before.items() if text.startswith(b"mine")}
        blocked = bool(mine.keys() & files.keys()) and not overwrite
        with pytest.MonkeyPatch.context() as patch, suppress(Killed):
            if life is not None:
                killed_after(life, patch)
            if blocked:
                with pytest.raises(InTheWay, match="--overwrite"):
                    entry.publish(files, overwrite)
            else:
                entry.publish(files, overwrite)
                assert snapshot(folder) == mine | files
                assert not list(folder.rglob("*.draft"))
                assert len(list(folder.rglob("*.receipt"))) == 1
        after = snapshot(folder)
        assert all(after.get(name) == mine[name] for name in mine.keys() - files.keys())
        assert not blocked or after == before
        if after.get("report") != before.get("report"):  # a new report stands only on a whole set
            assert "report" not in after or files.items() <= after.items()


def test_ctrl_c_waits_until_a_result_is_whole(tmp_path):
    files = {"labels": b"1", "report": b"2"}
    with pytest.raises(KeyboardInterrupt):
        Entry(tmp_path, "report").publish(files, False, lambda: signal.raise_signal(signal.SIGINT))
    assert snapshot(tmp_path) == files


def test_of_two_writers_of_one_result_the_later_wins_whole(tmp_path):
    entry, (first, second) = Entry(tmp_path, "b"), (dict.fromkeys("ab", x) for x in (b"1", b"2"))
    with pytest.raises(Superseded):
        entry.publish(first, False, lambda: entry.publish(second, False))
    assert snapshot(tmp_path) == second


def test_other_results_keep_their_drafts(tmp_path):
    Entry(tmp_path, "a").publish(
        {"a": b"1"}, False, lambda: Entry(tmp_path, "b").share(b"2", False)
    )
    assert snapshot(tmp_path) == {"a": b"1", "b": b"2"}


@pytest.mark.parametrize("make", [Path.mkdir, lambda path: path.symlink_to("not fetched")])
def test_a_folder_or_a_dangling_link_is_in_the_way(make, tmp_path):
    make(tmp_path / "a")
    with pytest.raises(InTheWay):
        Entry(tmp_path, "a").share(b"1", False)


def test_an_old_report_never_stands_beside_new_labels(tmp_path, monkeypatch):
    entry, rename = Entry(tmp_path, "report"), Path.replace
    entry.publish({"labels": b"old", "report": b"old"}, False)

    def killed_before_the_report(draft, target):
        if target == entry.path:
            raise SystemExit
        return rename(draft, target)

    monkeypatch.setattr(Path, "replace", killed_before_the_report)
    with pytest.raises(SystemExit):
        entry.publish({"labels": b"new", "report": b"new"}, False)
    assert snapshot(tmp_path) == {"labels": b"new"}
