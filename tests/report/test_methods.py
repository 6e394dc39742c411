import re
from pathlib import Path

import pytest

from mrfseg import __version__
from mrfseg.report.methods import REFERENCES, methods
from mrfseg.settings.method import MODELS, SOLVERS


def changed(record, **settings):
    return record | {"settings": record["settings"] | settings}


def test_the_paragraph_says_what_was_done_and_no_more(head, brain):
    [full], [plain] = (methods([record]).paragraphs for _, record in (head, brain))
    assert f"mrfseg {__version__}" in full and f"mrfseg {__version__}" in plain
    for words in ("atlas", "non-local means", "bias field", "partial-volume", "alpha-expansion"):
        assert words in full and words not in plain
    assert "regions drawn" in methods([brain[1] | {"inputs": {"roi": "a"}}]).paragraphs[0]
    own = methods([head[1] | {"atlas": "/home/me/macaque.npz"}])
    assert "(macaque.npz)" in str(own) and "SynthSeg" not in str(own)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("solver", SOLVERS)
def test_the_references_are_those_that_are_cited(head, model, solver):
    [text], references = methods([changed(head[1], model=model) | {"solver": solver}])
    cited = set(re.findall(r"\(([^()]+, \d{4}[ab]?)\)", text))
    assert references == [REFERENCES[each] for each in sorted(cited)]


def test_a_study_has_a_paragraph_for_each_method(head):
    weak, strong = (changed(head[1], beta=beta) for beta in (0.1, 0.25))
    [text] = methods([weak, strong]).paragraphs
    assert "beta 0.1 to 0.25," in text and not text.startswith("For")
    same, other = methods([weak, weak, weak | {"version": "9.9"}]).paragraphs
    assert same.startswith("For 2 scans: ") and "beta 0.1," in same
    assert other.startswith("For 1 scan: ") and "mrfseg 9.9" in other


def test_the_citation_file_has_this_version():
    lines = (Path(__file__).parents[2] / "CITATION.cff").read_text().splitlines()
    assert f"version: {__version__}" in lines
