"""Seeded property tests of the parsers that are ours: any text is understood or refused clearly."""

import json
from contextlib import suppress
from dataclasses import fields

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mrfseg import UsageError
from mrfseg.image.names import READERS, detached_header, extension, stem
from mrfseg.settings.config import GROUPS, load
from mrfseg.settings.method import Settings
from mrfseg.settings.run import split_name
from mrfseg.study.naming import names
from mrfseg.study.results import read_record

WORD = st.text("abT1_-. é=%", min_size=1, max_size=6).filter(lambda w: w.strip(". ") == w)
VALUE = st.recursive(
    st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | WORD,
    lambda inner: st.lists(inner, max_size=2),
    max_leaves=3,
)
KEYS = sorted(field.name for group in GROUPS for field in fields(group))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("parsers")


@given(
    name=WORD, kind=st.sampled_from(sorted(READERS)), packing=st.sampled_from(["", ".gz", ".BZ2"])
)
def test_a_name_splits_into_what_it_was_made_from(name, kind, packing):
    path = f"/a.nii/{name}{kind.upper()}{packing}"
    assert (stem(path), extension(path)) == (name, kind)


@given(name=WORD.filter(lambda name: "=" not in name), file=WORD)
def test_a_class_name_ends_at_the_first_equals_sign(name, file):
    assert split_name(f"{name}={file}") == (name, file)
    assert split_name(f"/{name}={file}") == ("", f"/{name}={file}")


@given(key=st.sampled_from(KEYS), value=VALUE)
def test_any_value_in_a_config_is_taken_or_refused(key, value, folder):
    (folder / "a.toml").write_text(f"{key} = {json.dumps(value)}")
    with suppress(UsageError):
        [(name, loaded)] = load(folder / "a.toml").items()
        [group] = (group for group in GROUPS if name in {field.name for field in fields(group)})
        kept = getattr(group(**{name: loaded}), name)
        assert group is not Settings or kept == pytest.approx(value)


@given(value=VALUE | st.dictionaries(st.sampled_from(["format", "inputs", "version"]), VALUE))
def test_another_tools_json_is_no_record(value, folder):
    (folder / "a.json").write_text(json.dumps(value))
    assert read_record(folder / "a.json") is None


@given(
    files=st.lists(WORD.filter(lambda name: "%" not in name), min_size=1, max_size=3),
    key=st.sampled_from(["data file: ", "datafile: ", "ElementDataFile = "]),
    end=st.sampled_from(["\n", "\r\n"]),
)
def test_a_detached_header_names_its_files(files, key, end, folder):
    lines = [key + files[0]] if len(files) == 1 else [key + "LIST", *files]
    (folder / "a.nhdr").write_bytes(end.join(["type: short", *lines, ""]).encode())
    assert detached_header(folder / "a.nhdr")[2] == [folder / name for name in files]


@given(
    places=st.sets(
        st.lists(st.sampled_from(["01", "02", "a"]), min_size=2, max_size=2).map(tuple), min_size=1
    )
)
def test_namesakes_get_different_names(places, folder):
    images = [folder.joinpath(*place, "T1.nii") for place in places]
    assert len(set(names(images, [folder / "out"] * len(images)))) == len(images)
