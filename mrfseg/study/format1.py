"""Taking over what mrfseg 0.1 wrote, which recorded no checksums.

A file counts as untouched if it agrees with all that 0.1 did record of it. That is no proof, so a
copy is kept in `.mrfseg/0.1` before anything can replace it.
"""

import csv
import json
import re
import shutil
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from mrfseg.errors import InputError
from mrfseg.report.records import Record
from mrfseg.settings.method import Settings
from mrfseg.settings.run import Outputs
from mrfseg.study.results import checksum
from mrfseg.study.store import HIDDEN, Entry

# The settings that a report gives as they were used, and not as they were asked for.
_FILLED = "solver beta neighbours edge_cost kappa edge_evidence regions elastic label_cost"
_OUTPUTS = "layout html write_fractions write_bias write_corrected write_edges write_colours"
_PAGE = rb'(?s)<!doctype html>.*<span class="quiet">mrfseg 0\.1\.0</span>.*</html>\s*'
_SHARED = {  # the whole of each file
    "summary.tsv": rb"subject\tstatus(\t[^\t]+_(ml|voxels))*\tflags\toutlier\tmessage\treport"
    rb"\tthumbnail\n(.*\t(ok|failed|missing)\t.*\n)*",
    "results.tsv": rb"case\tmodel\tsolver\tseed\tenergy\tlower_bound\terror_rate\terror_rate_all"
    rb"\tdice_CSF\tdice_GM\tdice_WM\tseconds\tfrom_truth\n(.*\t(true|false)\n)*",
    "summary.html": _PAGE,
    "results.html": _PAGE,
    ".bidsignore": rb"summary\.\*\n\*_report\.\*\n\*_thumbnail\.png\nfailed/\n",
    "dseg.tsv": rb"index\tname\tabbreviation\tcolor\n1\tGray Matter\tGM\t#e69f00\n(.*\n){3}",
}


def adopt_result(
    entry: Entry,
    image: Path,
    sources: Any,
    settings: Settings,
    outputs: Outputs,
    record: Record | None,
) -> bool:
    """Take over a result if it was made from this image, here or elsewhere."""
    if not record or record["format"] != 1:
        return False
    asked = record["settings"] | {name: getattr(settings, name) for name in _FILLED.split()}
    written = {name: asdict(outputs)[name] for name in _OUTPUTS.split()}
    request = checksum([record["version"], sources, asked | {"threads": None}, written])
    if request != record["checksum"] and record["inputs"]["image"] != str(image):
        return False
    if not entry.recorded():
        files = {key: entry.folder / Path(path).name for key, path in record["outputs"].items()}
        _adopt(entry, (path.name for key, path in files.items() if _agrees(record, key, path)))
    return True


def adopt_case(entry: Entry, _: Record | None) -> bool:
    """Take over the runs of one case of a comparison."""
    with suppress(OSError, ValueError, TypeError):
        keys = list(json.loads(entry.path.read_bytes()))
        if keys == ["name", "image", "truth", "from_truth", "runs", "checksum"]:
            _adopt(entry, [entry.name])
    return False


def adopt_shared(entry: Entry) -> None:
    """Take over a study's own file, and with its summary the notes of failure that it quotes."""
    with suppress(OSError):
        content = entry.path.read_bytes()
        if entry.recorded() or not re.fullmatch(_SHARED.get(entry.name, b"(?!)"), content):
            return
        _adopt(entry, [entry.name])
        lines = content.decode(errors="replace").splitlines() * (entry.name == "summary.tsv")
        for row in csv.DictReader(lines, delimiter="\t"):
            note = Entry(entry.folder, f"failed/{Path(row['subject']).name}.txt")
            if note.path.is_file() and note.path.read_bytes() == f"{row['message']}\n".encode():
                _adopt(note, [note.name])


def _agrees(record: Record, key: str, path: Path) -> bool:
    """Return whether a file is there, with the voxel counts or the volume that the report gives."""
    import numpy as np

    from mrfseg.image.reading import read

    if path.suffix == ".html":
        return path.is_file() and bool(re.fullmatch(_PAGE, path.read_bytes()))
    if path.suffix not in (".gz", ".png"):
        return path.is_file()
    try:
        volume = read(path)
    except InputError:
        return False
    classes = record["classes"]
    if key in ("labels", "seg", "pveseg", "dseg"):
        counts = np.unique(volume.data[volume.data != 0], return_counts=True)[1]
        return sorted(counts) == sorted(each["voxels"] for each in classes if each["voxels"])
    for row, each in enumerate(classes):
        names = (f"pve_{row}", f"pve_{each['name']}", f"label-{each['name']}_probseg")
        if key in names and each["fraction_ml"] and volume.voxel_ml:
            found = volume.data.sum(dtype=float) * volume.voxel_ml
            return bool(abs(found / each["fraction_ml"] - 1) < 1e-5)
    return True


def _adopt(entry: Entry, names: Iterable[str]) -> None:
    names = list(names)
    for name in names:
        copy = entry.folder / HIDDEN / "0.1" / f"{name}.old"
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(entry.folder / name, copy)
    entry.adopt(names)
