"""`mrfseg atlas`, its table and its file."""

import json
import zipfile

import nibabel
import numpy as np
import pytest
from click.testing import CliRunner

import mrfseg
from mrfseg.anatomy.atlas import BUILT_IN, load_atlas
from mrfseg.anatomy.labels import read_table
from mrfseg.cli import main
from mrfseg.errors import InputError
from tests.anatomy.support import dice, head, wrong

TABLE = """index\tname\ttissue\tclass\tmirror\tnote
5\tFluid\tCSF\tfluid\t5\t
20\tGrey\tGM\tgrey\t20\tcortex, and more
30\tWhite\tWM\twhite\t30\t
301\tLeft thalamus\tGM\tthalamus\t302\t
302\tRight thalamus\tGM\tthalamus\t301\t
"""


def drawn(seed):
    brain = head((36, 42, 36), scalp=False, seed=seed)
    labels = np.int16([0, 5, 20, 30])[brain.truth.data]
    labels[brain.structures.data == 10], labels[brain.structures.data == 49] = 301, 302
    return labels, brain.truth.affine


def build(folder, *options):
    maps = sorted(folder.glob("*.nii"))
    words = ["atlas", *maps, "--table", folder / "table.tsv", "-o", folder / "own.npz", *options]
    return CliRunner().invoke(main, list(map(str, words)))


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "table.tsv").write_text(TABLE)
    for seed, (c, s) in enumerate([(1, 0), (0.96, 0.28)]):
        labels, affine = drawn(seed)
        moved = np.array([[1, 0, 0, 40 * s], [0, c, -s, 0], [0, s, c, 9], [0, 0, 0, 1]])
        nibabel.Nifti1Image(labels, np.diag([0.1, 0.1, 0.1, 1]) @ moved @ affine).to_filename(
            tmp_path / f"{seed}.nii"
        )
    return tmp_path


def test_an_atlas_of_a_small_species_labels_another_of_its_kind(folder):
    assert build(folder, "--credit", "Drawn by us").exit_code == 0
    assert load_atlas(folder / "own.npz").credit == "Drawn by us"
    animal = head(scalp=False, seed=5, spacing=0.34)
    result = mrfseg.segment(animal.image, atlas=folder / "own.npz")
    assert wrong(result.labels.data, animal.truth.data) < 0.12
    assert result.anatomy.table.numbers == [5, 20, 30, 301, 302]
    assert dice(result.anatomy.labels.data == 301, animal.structures.data == 10) > 0.7
    before = (folder / "own.npz").read_bytes()
    assert "--overwrite" in build(folder).stderr and (folder / "own.npz").read_bytes() == before


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("5\tFluid\tCSF\tfluid\t5\t\n", "", "holds the label 5"),
        ("\tmirror", "\ttwin", "no column mirror"),
        ("\t", ",", "with tabs between"),
        ("\tWM\t", "\tbone\t", "line 4: tissue must be"),
        ("thalamus\t301", "thalamus\t20", "are no pair"),
        ("30\tWhite", "20\tWhite", "is there twice"),
        ("Grey", "White", "its own name"),
    ],
)
def test_a_wrong_table_is_an_error(folder, old, new, message):
    (folder / "table.tsv").write_text(TABLE.replace(old, new))
    result = build(folder)
    assert result.exit_code == 1 and message in " ".join(result.stderr.split())
    assert not (folder / "own.npz").exists()


def test_a_table_as_a_spreadsheet_saves_it(folder):
    clean = read_table(folder / "table.tsv")
    saved = TABLE.replace("\n", "\r\n").replace("cortex, and more", '"cortex, and more"')
    (folder / "table.tsv").write_bytes(
        f"{saved.replace('index', 'Index')}\t\t\r\n".encode("utf-8-sig")
    )
    assert read_table(folder / "table.tsv") == clean


def test_the_built_in_atlas_is_small_credited_and_free_of_pickles():
    atlas = load_atlas(BUILT_IN)
    assert BUILT_IN.stat().st_size < 5e6
    assert atlas.credit == BUILT_IN.with_name("NOTICE").read_text().strip()
    assert atlas.table == read_table(BUILT_IN.with_name("labels.tsv"))[0]
    with np.load(BUILT_IN, allow_pickle=False) as archive:
        assert archive["shares"].dtype == archive["rows"].dtype == np.uint8


def test_files_that_are_no_atlas(tmp_path):
    with zipfile.ZipFile(tmp_path / "later.npz", "w") as archive:
        archive.writestr("atlas.json", json.dumps({"format": 2}))
    (tmp_path / "cut.npz").write_bytes(BUILT_IN.read_bytes()[:100_000])
    for name, message in {"later": "upgrade", "cut": "damaged", "none": "cannot be read"}.items():
        with pytest.raises(InputError, match=message):
            mrfseg.segment(head().image, atlas=tmp_path / f"{name}.npz")
