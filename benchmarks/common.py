"""What the benchmarks share: the scans, timing and tables."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np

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
THREADS = "2"
# A child's peak memory starts from its parent's, so a small process launches what is measured.
LAUNCHER = """
import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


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


def run_sections(*sections, asked=()):
    """Run the sections named on the command line, or all but those that must be `asked` for."""
    named = {section.__name__: section for section in (*sections, *asked)}
    for name in sys.argv[1:] or [section.__name__ for section in sections]:
        named[name]()


def measure(folder, *commands):
    """Run commands in turn. Return their wall time and the largest one's peak memory in MB."""
    environment = os.environ | {"ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS": THREADS}
    launches = ([sys.executable, "-c", LAUNCHER, *command] for command in commands)
    outputs = (subprocess.check_output(each, cwd=folder, env=environment) for each in launches)
    seconds, kilobytes = np.array([output.split() for output in outputs], float).T
    return seconds.sum(), kilobytes.max() / 1024
