import base64
import io
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from mrfseg.anatomy.labels import LabelTable
from mrfseg.errors import Flag
from mrfseg.image.volume import Volume
from mrfseg.pipeline import stages
from mrfseg.pipeline.conform import Subject
from mrfseg.pipeline.structures import Lesions
from mrfseg.report.records import record as make_record
from mrfseg.report.subject import page
from mrfseg.report.viewer import packed
from mrfseg.settings.compare import Comparing, PlainSettings
from mrfseg.study.compare.cases import Skipped
from mrfseg.study.compare.runs import run_case
from mrfseg.study.compare.tables import Compared, comparison_page
from tests.report.support import NAME


def coloured(tab):
    pixels = np.array(
        Image.open(io.BytesIO(tab.locator(".stack").first.screenshot())).convert("RGB")
    )
    return (np.ptp(pixels, axis=2) > 40).mean()


def test_outlines_and_fills_toggle(show, brain):
    tab = show(page(*brain))
    outlined = coloured(tab)
    tab.get_by_label("Outlines").uncheck()
    assert coloured(tab) < 0.002 < 0.01 < outlined
    tab.get_by_label("Filled").check()
    assert coloured(tab) > 0.3


def drawn(tab, layer, plane=0):
    """Return a canvas's pixels, as rows of RGBA."""
    canvas = tab.locator(f"canvas.{layer}").nth(plane)
    url = canvas.evaluate("canvas => canvas.toDataURL()")
    return np.array(Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))).convert("RGBA"))


@pytest.mark.parametrize(("plane", "axis"), [(0, 2), (1, 1), (2, 0)])
def test_scrolling_shows_the_slice_that_the_caption_names(show, head, plane, axis):
    result, record = head
    tab, caption = show(page(result, record)), "figcaption output"
    first = int(tab.locator(caption).nth(plane).inner_text())
    tab.get_by_label("Structures").check()
    tab.locator(".stack").nth(plane).dispatch_event("wheel", {"deltaY": 100})
    tab.get_by_role("slider").nth(plane).press("ArrowLeft")
    assert int(tab.locator(caption).nth(plane).inner_text()) == first - 2

    view, _ = packed(result)
    at = [*view.box[:axis], first - 2, *view.box[axis + 1 :]]
    colours = np.zeros((256, 3), int)
    colours[result.anatomy.table.numbers] = list(result.anatomy.table.colours.values())
    labels, image = (np.rot90(each.data[*at]) for each in (result.anatomy.labels, result.image))
    assert np.array_equal(drawn(tab, "fill", plane)[..., :3], colours[labels])
    assert np.corrcoef(drawn(tab, "image", plane)[..., 0].ravel(), image.ravel())[0, 1] > 0.98
    assert 0.002 < (drawn(tab, "cavity", plane)[..., 3] > 0).mean() < 0.05


def test_a_click_names_a_structure_and_moves_the_other_planes(show, head):
    tab = show(page(*head))
    box = tab.locator(".stack").first.bounding_box()
    tab.locator(".stack").first.click(position={"x": 0.3 * box["width"], "y": box["height"] / 2})
    z, y, x = map(int, tab.locator("figcaption output").all_inner_texts())
    name = head[0].anatomy.table.names[head[0].anatomy.labels.data[x, y, z]]
    assert name.startswith("Left") and name in tab.locator("#pointed").inner_text()


def test_what_a_person_checks_comes_first(show, head):
    result = replace(head[0], flags=[Flag("odd", "Look.")])
    result = replace(result, anatomy=replace(result.anatomy, lesions=Lesions(4.25, 3)))
    tab = show(page(result, make_record(result, {}, {}, 1)))
    parts = (".flag", "#volumes", "#quality", ".viewer", "#structures", "#solver", "#methods")
    tops = [tab.locator(part).bounding_box()["y"] for part in parts]
    assert tops == sorted(tops)
    volumes = tab.locator("#volumes").inner_text()
    assert f"{result.anatomy.intracranial_ml:,.1f} mL" in volumes
    assert "4.25 mL" in volumes and "3 lesions" in volumes


def test_structures_may_have_large_numbers(show, head):
    anatomy = head[0].anatomy
    moved = replace(
        anatomy,
        labels=anatomy.labels.holding(anatomy.labels.data.astype(np.int16) * 300),
        table=LabelTable(each._replace(number=each.number * 300) for each in anatomy.table),
        structures=[each._replace(label=each.label * 300) for each in anatomy.structures],
    )
    fills = []
    for result in (head[0], replace(head[0], anatomy=moved)):
        tab = show(page(result, make_record(result, {}, {}, 1)))
        tab.get_by_label("Structures").check()
        fills.append(drawn(tab, "fill"))
    assert np.array_equal(*fills)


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
    assert f"{100 * result.scores.error_rate:.2f} %" in tab.locator("#solver").inner_text()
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
    assert np.abs(drawn(tab, "image")[..., :3] - photo[:, :, 0]).mean() < 25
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
    assert (
        tab.locator("svg .area").count() == 2 and "elastic" in tab.locator("#solver").inner_text()
    )
    assert coloured(tab) > 0.3


def test_the_comparison_page(show, phantom):
    settings = PlainSettings(slice="axial:10")
    variants, _ = Comparing(solvers=("icm,iceps",)).variants(settings)
    subject = Subject(phantom.image, roi=phantom.truth, truth=phantom.truth)
    result = Compared(NAME, NAME, ["class parameters"], run_case(subject, variants, 2))
    tab = show(
        comparison_page([result, replace(result, name="b")], [Skipped(NAME, "no truth")], settings)
    )
    assert tab.locator(".case h2").all_inner_texts() == [NAME, "b"]
    assert "gave the class parameters" in tab.locator(".case").first.inner_text()
    assert tab.locator("svg .dots").count() == tab.locator(".maps img").count() == 4
    means, tests = tab.locator(".overall").all_inner_texts()
    assert "means over 2 cases" in means and "icm - iceps" in tests
    assert f"{NAME}: no truth" in tab.locator("#skipped").inner_text()
