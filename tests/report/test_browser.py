import io
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright

from mrfseg.anatomy.labels import LabelTable
from mrfseg.errors import Flag
from mrfseg.image.volume import Volume
from mrfseg.pipeline import stages
from mrfseg.pipeline.conform import Subject
from mrfseg.report.group import Standing, group_page, summary_rows
from mrfseg.report.pictures import thumbnail
from mrfseg.report.records import record as make_record
from mrfseg.report.subject import page
from mrfseg.settings.compare import Comparing, PlainSettings
from mrfseg.study.compare.cases import Skipped
from mrfseg.study.compare.runs import run_case
from mrfseg.study.compare.tables import Compared, comparison_page

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")

NAME = "<script>alert(1)<b>\"a' #?%41&amp;"


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def show(browser, tmp_path):
    """Open a page offline. It must load cleanly, with no request beyond its folder."""
    tab, trouble = browser.new_page(offline=True), []
    tab.on("console", trouble.append)
    tab.on("requestfailed", trouble.append)
    tab.on("request", lambda r: r.url.startswith(tmp_path.as_uri()) or trouble.append(r))

    def show(html):
        (tmp_path / "page.html").write_text(html, "utf-8")
        tab.goto((tmp_path / "page.html").as_uri())
        tab.wait_for_function("[...document.images].every(image => image.naturalWidth > 0)")
        assert tab.locator("script").count() == 0
        return tab

    yield show
    tab.close()
    assert not trouble


def coloured(tab):
    pixels = np.array(Image.open(io.BytesIO(tab.locator(".planes").screenshot())).convert("RGB"))
    return (np.ptp(pixels, axis=2) > 40).mean()


def test_outlines_and_fills_toggle(show, brain):
    tab = show(page(*brain))
    outlined = coloured(tab)
    tab.get_by_label("Outlines").uncheck()
    assert coloured(tab) < 0.002 < 0.01 < outlined
    tab.get_by_label("Filled classes").check()
    assert coloured(tab) > 0.3


@pytest.mark.parametrize("width", [380, 1400])
def test_planes_keep_one_scale_at_any_width(show, brain, width):
    tab = show(page(*brain))
    tab.set_viewport_size({"width": width, "height": 800})
    axial, coronal, sagittal = (each.bounding_box() for each in tab.locator(".stack").all())
    assert axial["width"] == pytest.approx(coronal["width"], abs=1)
    assert axial["height"] == pytest.approx(sagittal["width"], abs=1)
    assert coronal["height"] == pytest.approx(sagittal["height"], abs=1)
    assert tab.evaluate("document.documentElement.scrollWidth") <= width


def test_the_page_shows_the_figures_and_keeps_names_as_text(show, brain):
    result = brain[0]
    result = replace(
        result,
        image=replace(result.image, name=NAME),
        classes=[replace(result.classes[0], name=NAME), *result.classes[1:]],
        table=LabelTable.of(result.table.names | {1: NAME}),
        flags=[Flag("odd", NAME)],
    )
    tab = show(page(result, make_record(result, {"image": NAME}, {}, 1)))
    assert tab.locator("h1").inner_text() == tab.locator(".flag p").inner_text() == NAME
    assert NAME in tab.locator("#classes").inner_text()
    assert f"{result.classes[1].volume_ml:,.1f}" in tab.locator("#classes").inner_text()
    assert f"{100 * result.scores.error_rate:.2f} %" in tab.locator(".facts").inner_text()
    assert tab.locator("svg .area").count() == 3 and tab.locator("svg .line").count() == 4


def test_a_photograph_with_64_classes(show, run):
    rng = np.random.default_rng(0)
    tiles = np.kron(np.arange(64, dtype=np.uint8).reshape(8, 8), np.ones((6, 9), np.uint8))[
        ..., None
    ]
    photo = rng.integers(10, 240, (64, 3))[tiles] + rng.integers(0, 9, (*tiles.shape, 3))
    image = Volume(photo.astype(np.uint8), picture=True)
    tab = show(page(*run(image, roi=image.holding(tiles + 1))))
    box = tab.locator(".stack").bounding_box()
    assert box["width"] / box["height"] == pytest.approx(1.5, abs=0.01)
    assert tab.locator("#classes .swatch").count() == 64
    assert tab.locator("svg text", has_text="Green").count() == 1
    assert tab.locator("svg .area").count() == 3 * 64


def test_regions_of_a_grey_picture(show):
    halves = np.repeat([60, 180], 24)[:, None, None] + np.random.default_rng(0).normal(
        0, 5, (48, 40, 1)
    )
    subject = Subject(Volume(halves.astype(np.uint8), picture=True))
    result = stages.segment(subject, PlainSettings(model="label-cost", classes="auto"))
    tab = show(page(result, make_record(result, {}, {}, 1)))
    assert tab.locator("svg .area").count() == 2 and "elastic" in tab.locator(".facts").inner_text()
    assert coloured(tab) > 0.3


def test_the_group_page_links_to_reports_whatever_their_names(show, brain, tmp_path):
    (tmp_path / f"{NAME}.html").write_text(page(*brain), "utf-8")
    (tmp_path / f"{NAME}.png").write_bytes(thumbnail(brain[0]))
    standing = Standing(NAME, "ok", "", brain[1], f"{NAME}.html", f"{NAME}.png")
    tab = show(group_page(summary_rows([standing])))
    assert tab.locator("img").count() == 1
    tab.get_by_role("link", name=NAME).click()
    assert tab.locator("h1").inner_text() == "phantom"


def test_the_comparison_page(show, phantom):
    settings = PlainSettings(slice="axial:10")
    variants, _ = Comparing(solvers=("icm,iceps",)).variants(settings)
    subject = Subject(phantom.image, roi=phantom.truth, truth=phantom.truth)
    result = Compared(NAME, NAME, ["class parameters"], run_case(subject, variants, 2))
    tab = show(comparison_page([result], [Skipped(NAME, "no truth")], settings))
    assert tab.locator(".case h2").inner_text() == NAME
    assert "gave the class parameters" in tab.locator(".case").inner_text()
    assert tab.locator("svg .dots").count() == tab.locator(".maps img").count() == 2
    assert f"{NAME}: no truth" in tab.locator("#skipped").inner_text()
