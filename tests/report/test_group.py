import io

import pandas as pd
import pytest

from mrfseg.report.group import Standing, tabulate
from mrfseg.report.text import tsv
from tests.report.support import subject


def test_rows_have_every_column_whatever_the_status():
    rows = tabulate([subject("b", flags=["x", "y"]), Standing("a", "failed", "truncated")]).rows
    assert (rows[0]["message"], rows[0]["GM_ml"]) == ("truncated", None)
    assert rows[1].items() >= {"GM_ml": 700, "GM_pv_ml": 701, "total_ml": 1400}.items()
    assert (rows[1]["flags"], rows[1]["report"], rows[1]["thumbnail"]) == ("x,y", "b.html", None)
    assert rows[1].items() >= {"atlas": "none", "intracranial_ml": None, "snr": None}.items()
    assert "participant_id" not in rows[1]


def test_only_subjects_far_from_the_rest_are_outliers():
    usual = [subject(f"s{n}", (200 + n, 700, 500), quality={"cnr": 2}) for n in range(6)]
    odd = [subject("x", (400, 1400, 1000)), subject("y", (204, 900, 300))]
    odd += [subject("z1", quality={"cnr": 1}), subject("z2", quality={"cnr": 4})]
    found = [row["outlier"] for row in tabulate(usual + odd).rows]
    assert found == [""] * 6 + ["high total volume", "high GM share, low WM share", "low cnr", ""]
    assert not any(row["outlier"] for row in tabulate(usual[:2] + odd[:2]).rows)


def test_a_head_gives_its_structures_totals_and_shares(head):
    result, record = head
    [row] = tabulate([Standing("a", "ok", "", record)]).rows
    sizes = {each.name: each.volume_ml for each in result.anatomy.structures}
    assert row["Left-Hippocampus_ml"] == pytest.approx(sizes["Left-Hippocampus"])
    assert row["structure_CSF_ml"] == pytest.approx(sizes["CSF"])
    assert row["CSF_ml"] == pytest.approx(result.classes[0].volume_ml)
    assert row["intracranial_ml"] == pytest.approx(result.anatomy.intracranial_ml)
    for name in ("brain", "left_hemisphere", "right_hemisphere", "cerebellum", "ventricles", "GM"):
        share = row[f"{name}_ml"] / row["intracranial_ml"]
        assert row[f"{name}_icv_share"] == pytest.approx(share, rel=1e-5)
    assert row["cnr"] == pytest.approx(result.quality["cnr"])


def test_the_table_loads_joins_and_is_described(head):
    stripped = head[1] | {"intracranial_ml": None}
    summary = tabulate(
        [
            Standing("sub-01_ses-a_run-1", "ok", "", head[1]),
            Standing("sub-01_ses-b", "ok", "", stripped),
            subject("site/sub-02_T1w"),
            Standing("sub-03", "failed", 'it\'s "cut"\t# here\nand here'),
        ]
    )
    table = pd.read_csv(io.StringIO(tsv(summary.rows)), sep="\t")
    people = pd.DataFrame({"participant_id": ["sub-01", "sub-02", "sub-03"], "age": [30, 40, 50]})
    joined = table.merge(people).sort_values("age", kind="stable")
    assert list(joined.age) == [30, 30, 40, 50]
    assert list(joined.session_id.fillna("")) == ["ses-a", "ses-b", "", ""]
    assert list(joined.brain_icv_share.notna()) == [True, False, False, False]
    assert list(summary.sidecar) == list(table)
    for column in table.filter(regex="_ml$"):
        assert table[column].dtype == float and summary.sidecar[column]["Units"] == "mL"


def test_lesions_are_found_or_given_or_unknown():
    given = subject("b")
    given.record["classes"].append(
        {"name": "lesion", "voxels": 9, "volume_ml": 2.0, "fraction_ml": None}
    )
    found = subject("a", lesions={"volume_ml": 4.5, "count": 3})
    none = subject("c", lesions={"volume_ml": 0.0, "count": 0})
    rows = tabulate([found, given, none, subject("d", lesions=None)]).rows
    assert [(row["lesion_ml"], row["lesion_count"]) for row in rows] == [
        (4.5, 3), (2.0, None), (0.0, 0), (None, None),
    ]  # fmt: skip


def test_tiny_volumes_keep_their_digits():
    [row] = tabulate([subject("a", (0.00012345678, 0.2, 0.3))]).rows
    assert row["CSF_ml"] == 0.0001234568
