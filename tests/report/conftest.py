import shutil

import pytest
from playwright.sync_api import sync_playwright

import mrfseg
from mrfseg.pipeline import stages
from mrfseg.pipeline.conform import Subject
from mrfseg.report.records import record as make_record
from mrfseg.settings.compare import PlainSettings
from tests.cli.support import head as make_head


@pytest.fixture(scope="session")
def phantom():
    return mrfseg.phantom((40, 48, 20), bias=0)


@pytest.fixture(scope="session")
def run():
    """Return a function that segments with the plain model, and gives the result and record."""

    def run(image, settings=None, **companions):
        subject = Subject(image, **companions)
        result = stages.segment(subject, PlainSettings(solver="icm", **settings or {}))
        return result, make_record(result, {"image": image.name}, {}, 1.5)

    return run


@pytest.fixture(scope="session")
def brain(run, phantom):
    return run(phantom.image, roi=phantom.rois, truth=phantom.truth)


@pytest.fixture(scope="session")
def head():
    """A whole head that the atlas has labelled, and its record."""
    result = mrfseg.segment(make_head().image)
    return result, make_record(result, {"image": "head.nii"}, {}, 1.5)


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium"):
        pytest.skip("needs chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def show(browser, tmp_path):
    """Open a page offline. It must load cleanly, with no request beyond its folder."""
    tab, trouble = browser.new_page(offline=True), []
    for event in ("console", "pageerror", "dialog", "requestfailed"):
        tab.on(event, lambda each: trouble.append(each))
    tab.on("request", lambda r: r.url.startswith(tmp_path.as_uri()) or trouble.append(r))

    def show(html, name="page.html"):
        (tmp_path / name).write_text(html, "utf-8")
        tab.goto((tmp_path / name).as_uri())
        tab.wait_for_function("[...document.images].every(image => image.naturalWidth > 0)")
        tab.wait_for_function("!document.querySelector('[aria-busy=true]')")
        return tab

    yield show
    tab.close()
    assert not trouble
