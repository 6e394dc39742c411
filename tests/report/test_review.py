"""A study's page, in a browser."""

import csv

import pytest

from mrfseg.report.group import Standing
from mrfseg.report.pictures import thumbnail
from mrfseg.report.subject import page
from tests.report.support import NAME, page_of, subject

STUDY = [
    *(subject(f"fine{n}", (200, 700 + 10 * (3 * n % 5), 500)) for n in range(5)),
    subject("w-big", (400, 1400, 1000)),
    subject("x-doubtful", (200, 650, 500), flags=["odd"]),
    Standing("y-broken", "failed", "truncated"),
]


def listed(tab, column=1):
    return tab.locator(f"#subjects td:nth-child({column})").all_inner_texts()


def reviewed(tab):
    return tab.locator("#verdict h2").inner_text().split()[0]


def press(tab, keys):
    for key in keys:
        tab.keyboard.press(key)


def exported(tab):
    with tab.expect_download() as download:
        tab.get_by_role("button", name="Export marks").click()
    return download.value.path()


def test_trouble_comes_first(show):
    assert listed(show(page_of(STUDY)))[:4] == ["y-broken", "x-doubtful", "w-big", "fine0"]


def test_the_table_sorts_by_value_with_blanks_last(show):
    tab, rising = show(page_of(STUDY)), ["x-doubtful", *(f"fine{n}" for n in "02413"), "w-big"]
    for order in (rising, rising[::-1]):
        tab.locator("th", has_text="GM, mL").click()
        assert listed(tab) == [*order, "y-broken"]


def test_the_table_filters_and_typing_marks_nothing(show):
    tab = show(page_of(STUDY))
    tab.get_by_label("Filter").press_sequentially("fine")
    assert len(listed(tab)) == 5 and not any(listed(tab, 3))
    tab.get_by_label("Filter").fill("odd")
    assert listed(tab) == ["x-doubtful"]
    tab.get_by_label("Filter").fill("")
    tab.get_by_label("outlying 1").check()
    assert listed(tab) == ["w-big"]


def test_a_point_leads_to_its_scan_and_any_column_can_be_plotted(show):
    tab = show(page_of(STUDY))
    tab.get_by_label("Add a measure").select_option("total_ml")
    points = tab.locator("#plots figure", has_text="Total").locator("circle:not(.ring)").all()
    assert len(points) == 7
    max(points, key=lambda point: point.bounding_box()["x"]).click()
    assert reviewed(tab) == "w-big" and "2800" in tab.locator("tr.current").inner_text()


def test_marks_survive_a_reload_and_export(show):
    tab = show(page_of(STUDY))
    press(tab, "fppkkujjf")
    assert reviewed(tab) == "fine1"
    tab.reload()
    assert listed(tab, 3) == ["fail", "", "pass", "fail", "", "", "", ""]
    rows = list(csv.DictReader(exported(tab).read_text().splitlines(), delimiter="\t"))
    assert len(rows) == 8
    marks = {row["subject"]: row["mark"] for row in rows if row["mark"]}
    assert marks == {"y-broken": "fail", "w-big": "pass", "fine0": "fail"}
    tab.get_by_label("unmarked 5").check()
    assert len(listed(tab)) == 5


def test_marks_belong_to_one_page_and_can_be_imported_into_another(show, tmp_path):
    html = page_of([subject("=1+1"), subject('a"b'), subject("c")])
    tab = show(html)
    press(tab, "fp")
    file = exported(tab)
    assert file.read_text().splitlines() == ["subject\tmark", '"a""b"\tpass', "'=1+1\tfail", "c\t"]
    tab = show(html, "moved.html")
    assert listed(tab, 3) == ["", "", ""]
    tab.locator("[type=file]").set_input_files(file)
    tab.get_by_text("Marks imported: 2").wait_for()
    tab.locator("[type=file]").set_input_files(tmp_path / "moved.html")
    tab.get_by_text("marks none of these scans").wait_for()
    assert listed(tab, 3) == ["fail", "pass", ""]


def test_a_persons_sessions_stand_side_by_side(show):
    first, later = subject("sub-1_ses-2"), subject("sub-1_ses-10", (200, 665, 500))
    tab = show(page_of([first, later, subject("sub-10_ses-2")]))
    tab.locator("tr", has_text="sub-1_ses-10").get_by_text("665").click()
    before, after = tab.locator("#sessions figure").all()
    assert "ses-2" in before.inner_text() and "665 (-5.0" in after.inner_text()
    assert before.bounding_box()["y"] == after.bounding_box()["y"]
    before.click()
    assert reviewed(tab) == "sub-1_ses-2"


@pytest.mark.parametrize("standings", [[], [Standing("a", "missing", "no result yet")]])
def test_a_study_without_results(show, standings):
    tab = show(page_of(standings))
    press(tab, "jk")
    assert listed(tab) == [each.subject for each in standings]


def test_it_leads_to_reports_whatever_their_names(show, brain, tmp_path):
    (tmp_path / f"{NAME}.html").write_text(page(*brain), "utf-8")
    (tmp_path / f"{NAME}.png").write_bytes(thumbnail(brain[0]))
    message = f"</script>{NAME}"
    tab = show(page_of([Standing(NAME, "ok", message, brain[1], f"{NAME}.html", f"{NAME}.png")]))
    assert tab.locator("img").count() == 2 and tab.locator("#remarks").inner_text() == message
    with tab.expect_popup() as opened:
        press(tab, "o")
    assert opened.value.locator("h1").inner_text() == "phantom"
    links = tab.get_by_role("link", name=NAME).evaluate_all("all => all.map(link => link.href)")
    assert links == [opened.value.url] * 2
