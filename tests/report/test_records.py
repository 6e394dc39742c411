import csv
import io
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from rich.console import Console

from mrfseg.anatomy.labels import TISSUES, LabelTable
from mrfseg.errors import Flag
from mrfseg.image.volume import Volume
from mrfseg.pipeline.structures import Lesions
from mrfseg.report.figures import structure_rows
from mrfseg.report.records import record as make_record
from mrfseg.report.records import volume_rows
from mrfseg.report.terminal import print_scores, print_summary
from mrfseg.report.text import colour_table, tsv


def printed(result):
    console = Console(file=io.StringIO(), width=80)
    print_summary(make_record(result, {}, {}, 1.0), console)
    return console.file.getvalue()


def test_the_record_has_the_promised_keys_and_true_figures(brain, phantom):
    result, record = brain
    assert record.keys() >= {"stop_reason", "flags", "settings", "inputs"}
    assert record.keys() >= {"outputs", "counts", "noise"}
    energy, labels, truth = record["energy"], result.labels.data, phantom.truth.data
    assert energy["total"] == pytest.approx(energy["data"] + energy["prior"])
    assert energy["trace"][-1] == pytest.approx(energy["total"]) and energy["lower_bound"] is None
    assert record["seconds"] == {"solve": result.solution.seconds, "total": 1.5}
    assert record["scores"]["error_rate"] == pytest.approx((labels != truth)[truth > 0].mean())
    assert list(record["scores"]["dice"]) == ["CSF", "GM", "WM"]
    for entry in record["classes"]:
        assert entry.keys() >= {"label", "name", "mean", "std", "volume_ml"}
        assert entry["voxels"] == (labels == entry["label"]).sum()


def test_the_record_is_strict_json(brain):
    result = brain[0]
    parts = result.solution.parts | {"elastic": np.float32(2)}
    odd = replace(
        result,
        solution=replace(result.solution, parts=parts, lower_bound=-np.inf),
        counts={"sites": np.int64(7)},
        flags=[Flag("odd", "Look.")],
    )
    record = json.loads(json.dumps(make_record(odd, {"a": Path("b")}, {}, 1), allow_nan=False))
    assert record["energy"]["elastic"] == 2 and record["energy"]["lower_bound"] is None
    assert record["inputs"] == {"a": "b"} and record["counts"] == {"sites": 7}
    assert record["flags"] == [{"code": "odd", "message": "Look."}]


def test_the_terminal_says_how_far_the_bound_is(brain):
    result = brain[0]
    assert "Bound" not in printed(result)
    near = replace(result.solution, lower_bound=result.solution.energy - 12.5)
    assert "12.5 nats above" in printed(replace(result, solution=near))
    met = replace(result.solution, lower_bound=result.solution.energy, stop_reason="optimal")
    assert "Bound   optimal" in printed(replace(result, solution=met))


def test_the_terminal_reads_no_markup_and_passes_no_escapes(brain):
    result = brain[0]
    classes = [replace(result.classes[0], name="[/b]:smile:"), *result.classes[1:]]
    text = printed(replace(result, classes=classes, flags=[Flag("odd", "[red]x\x1b[2J")]))
    assert "[/b]:smile:" in text and "odd: [red]x" in text and "\x1b" not in text


def test_the_terminal_stays_readable_with_three_channels_and_all_structures(head):
    wide = {"mean": [1234567.0, 0.0001234, 812.5], "std": [123456.0, 1.234e-5, 77.7]}
    result = replace(head[0], classes=[replace(each, **wide) for each in head[0].classes])
    result = replace(result, anatomy=replace(result.anatomy, lesions=Lesions(4.25, 3)))
    lines = printed(result).splitlines()
    assert len(lines) < 50 and max(map(len, lines)) <= 80
    assert [
        "GM",
        "1,234,567",
        "±",
        "123,456",
        "0.0001234",
        "±",
        "1.234e-05",
        "812.5",
        "±",
        "77.7",
    ] in map(str.split, lines)
    sizes = {each.label: each.volume_ml for each in result.anatomy.structures}
    [row] = (line.split() for line in lines if "Hippocampus" in line)
    expected = sizes[17], sizes[53], sizes[17] + sizes[53]
    assert list(map(float, row[1:])) == pytest.approx(expected, rel=0.005)
    assert ["Lesions", "4.25", "mL", "3", "lesions"] in map(str.split, lines)


def test_sides_are_paired_in_any_usual_spelling():
    names = ["ctx-lh-insula", "ctx-rh-insula", "Pole_R", "Pole_L", "Left Lens", "Brightness", "L"]
    rows = structure_rows({"structures": [{"name": name} for name in names]})
    assert {name: list(sides) for name, sides in rows.items()} == {
        "ctx insula": ["Left", "Right"],
        "Pole": ["Right", "Left"],
        "Lens": ["Left"],
        "Brightness": ["Whole"],
        "L": ["Whole"],
    }


def test_the_volumes_of_tiny_voxels_are_readable(run, phantom):
    tiny = Volume(phantom.image.data, np.diag([0.1, 0.1, 0.1, 1]))
    result, _ = run(tiny)
    [row] = (line.split() for line in printed(result).splitlines() if line.startswith("2 "))
    assert float(row[-1]) == pytest.approx(result.classes[1].volume_ml, rel=0.005)
    assert volume_rows(result)[1]["volume_ml"] == pytest.approx(result.classes[1].volume_ml)


def test_scores_are_printed(brain):
    scores, console = brain[0].scores, Console(file=io.StringIO())
    print_scores(scores, console)
    assert f"{scores.dice['GM']:.4f}" in console.file.getvalue()
    assert f"{100 * scores.error_rate:.2f} %" in console.file.getvalue()


@pytest.mark.parametrize("name", ["=1+1", "+1", "-1", "@A1", " =1", "\t=1", "\r=1", "a\t=1\n=2"])
def test_no_cell_becomes_a_formula(name):
    text = tsv([{"name": name, "=head": -1.5}, {"name": '"=1"', "more": None}])
    head, first, second = csv.reader(io.StringIO(text), delimiter="\t")
    assert head == ["name", "'=head", "more"] and len(text.splitlines()) == 3
    assert first[0][0] in "'a" and first[1:] == ["-1.5", ""]
    assert second == ['"=1"', "", ""]


def colours(names):
    return LabelTable.of(names).colours


def test_colours_are_distinct_and_follow_the_tissue():
    assert len(set(colours({n: f"class{n}" for n in range(1, 65)}).values())) == 64
    assert colours({1: "GM", 2: "WM", 3: "CSF"})[1] == TISSUES.colours[2]
    assert len(set(colours({1: "other", 2: "CSF"}).values())) == 2


def test_every_viewer_gets_the_same_colours():
    names = {1: "CSF", 7: 'a "big" lesion'}
    r, g, b = colours(names)[7]
    snap, fsl, free = (
        colour_table(LabelTable.of(names), v).splitlines()[-1]
        for v in ("itksnap", "fsleyes", "freeview")
    )
    assert snap == f"7 {r} {g} {b} 1 1 1 \"a 'big' lesion\""
    assert [round(255 * float(word)) for word in fsl.split()[1:4]] == [r, g, b]
    assert free.split() == ["7", "a_'big'_lesion", str(r), str(g), str(b), "0"]
