"""What the benchmarks share: the scans, timing and tables."""

import os
import sys
from pathlib import Path

from mrfseg.image.names import stem
from mrfseg.mrf.lattice import grid_lattice
from mrfseg.mrf.pairwise import potts
from mrfseg.pipeline import stages
from mrfseg.pipeline.conform import Subject
from mrfseg.settings.config import load
from mrfseg.settings.method import Settings
from mrfseg.study.compare.cases import find_cases
from mrfseg.study.compare.runs import load_case

CONFIGS = Path(__file__).parents[1] / "configs"


def data_folder():
    if not os.environ.get("MRFSEG_DATA"):
        sys.exit("Set MRFSEG_DATA to the folder of scans that data/README.md describes.")
    return Path(os.environ["MRFSEG_DATA"])


def plain(**options):
    """Return the settings of the ICEPS paper's plain model."""
    return Settings(**load(CONFIGS / "paper.toml"), **options)


def labelled_scans(*folders):
    """Return the cases in these folders of the data, by a short name."""
    cases, _ = find_cases([data_folder() / folder for folder in folders])
    return {short_name(case): case for case in cases}


def short_name(case):
    name = stem(case.image)
    return f"BrainWeb {name.split('_pn')[1].split('_')[0]} %" if "_pn" in name else name


def from_truth(case, settings):
    """Return a case's fitted classes, with its mask and class parameters from the truth."""
    subject = load_case(case, settings.plane)
    mask = subject.mask or subject.truth.holding(subject.truth.data > 0)
    return stages.describe(Subject(subject.image, mask, subject.roi), settings)


def potts_of(fitted, beta):
    scan = fitted.located.scan
    return potts(fitted.evidence.costs, grid_lattice(scan.sites, None, scan.spacing), beta)


def print_table(title, header, rows):
    """Print a Markdown table, each row as soon as it is measured."""
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def run_sections(*sections):
    """Run the sections named on the command line, or all of them."""
    named = {section.__name__: section for section in sections}
    for name in sys.argv[1:] or named:
        named[name]()
