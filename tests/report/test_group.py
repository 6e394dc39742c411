import json

from mrfseg import report


def files_of(folder, name):
    endings = ("json", "html", "png", "txt")
    return report.SubjectFiles(name, *(folder / f"{name}.{ending}" for ending in endings))


def subject(folder, name, ml=(200, 700, 500), flags=()):
    files = files_of(folder, name)
    classes = [
        {"name": tissue, "voxels": 1000 * size, "volume_ml": size, "fraction_ml": size + 1}
        for tissue, size in zip(("CSF", "GM", "WM"), ml, strict=True)
    ]
    doubts = [{"code": code, "message": "Look."} for code in flags]
    files.record.write_text(json.dumps({"classes": classes, "flags": doubts}))
    files.page.touch()
    return files


def test_rows_come_from_the_files(tmp_path):
    good, stale = subject(tmp_path, "b", flags=["x", "y"]), subject(tmp_path, "a")
    stale.failure.write_text("a.nii: truncated\n")
    damaged = subject(tmp_path, "c")
    damaged.record.write_text('{"classes"')
    rows = report.summary_rows([good, stale, damaged, files_of(tmp_path, "d")], tmp_path)
    assert [row["status"] for row in rows] == ["failed", "ok", "failed", "missing"]
    assert (rows[0]["message"], rows[0]["GM_ml"]) == ("a.nii: truncated", None)
    assert rows[1].items() >= {"GM_ml": 700, "GM_pv_ml": 701, "total_ml": 1400}.items()
    assert (rows[1]["flags"], rows[1]["report"], rows[1]["thumbnail"]) == ("x,y", "b.html", None)


def test_only_subjects_far_from_the_rest_are_outliers(tmp_path):
    usual = [subject(tmp_path, f"s{n}", (200 + n, 700, 500)) for n in range(6)]
    odd = [subject(tmp_path, "x", (400, 1400, 1000)), subject(tmp_path, "y", (204, 900, 300))]
    found = [row["outlier"] for row in report.summary_rows(usual + odd, tmp_path)]
    assert found == [""] * 6 + ["high total volume", "high GM share, low WM share"]
    assert not any(row["outlier"] for row in report.summary_rows(usual[:2] + odd, tmp_path))


def test_the_page_lists_trouble_first(tmp_path):
    subjects = [subject(tmp_path, f"fine{n}") for n in range(5)]
    subjects += [subject(tmp_path, "w-big", (400, 1400, 1000))]
    subjects += [subject(tmp_path, "x-doubtful", flags=["odd"]), files_of(tmp_path, "y-broken")]
    subjects[-1].failure.write_text("truncated")
    page = report.group_page(report.summary_rows(subjects, tmp_path))
    places = [page.index(name) for name in ("y-broken", "x-doubtful", "w-big", "fine0")]
    assert places == sorted(places)
