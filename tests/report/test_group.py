from mrfseg.report.group import Standing, group_page, summary_rows


def subject(name, ml=(200, 700, 500), flags=()):
    classes = [
        {"name": tissue, "voxels": 1000 * size, "volume_ml": size, "fraction_ml": size + 1}
        for tissue, size in zip(("CSF", "GM", "WM"), ml, strict=True)
    ]
    doubts = [{"code": code, "message": "Look."} for code in flags]
    return Standing(name, "ok", "", {"classes": classes, "flags": doubts}, f"{name}.html")


def test_rows_have_every_column_whatever_the_status():
    rows = summary_rows([subject("b", flags=["x", "y"]), Standing("a", "failed", "truncated")])
    assert (rows[0]["message"], rows[0]["GM_ml"]) == ("truncated", None)
    assert rows[1].items() >= {"GM_ml": 700, "GM_pv_ml": 701, "total_ml": 1400}.items()
    assert (rows[1]["flags"], rows[1]["report"], rows[1]["thumbnail"]) == ("x,y", "b.html", None)


def test_only_subjects_far_from_the_rest_are_outliers():
    usual = [subject(f"s{n}", (200 + n, 700, 500)) for n in range(6)]
    odd = [subject("x", (400, 1400, 1000)), subject("y", (204, 900, 300))]
    found = [row["outlier"] for row in summary_rows(usual + odd)]
    assert found == [""] * 6 + ["high total volume", "high GM share, low WM share"]
    assert not any(row["outlier"] for row in summary_rows(usual[:2] + odd))


def test_the_page_lists_trouble_first():
    subjects = [subject(f"fine{n}") for n in range(5)]
    subjects += [subject("w-big", (400, 1400, 1000))]
    subjects += [subject("x-doubtful", flags=["odd"]), Standing("y-broken", "failed", "truncated")]
    page = group_page(summary_rows(subjects))
    places = [page.index(name) for name in ("y-broken", "x-doubtful", "w-big", "fine0")]
    assert places == sorted(places)
