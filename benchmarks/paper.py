"""Our version of Tables 1 to 4 of the ICEPS paper.

python -m benchmarks.paper FOLDER
"""

import sys
from dataclasses import replace
from pathlib import Path
from statistics import mean, stdev

import numpy as np

from benchmarks.common import plain, print_table, short_name
from mrfseg.image import space
from mrfseg.study.compare.cases import find_cases
from mrfseg.study.compare.runs import load_case, run_case

REPEATS = 5
COLUMNS = {
    "ICM": {"solver": "icm"},
    "Graph cut": {"solver": "expansion"},
    "ICEPS as printed": {"solver": "iceps", "iceps_variant": "printed"},
    "ICEPS tuned": {"solver": "iceps"},
}


def brainweb_slices(cases):
    """Yield one slice at each noise level: WM, GM and CSF, with all else as background."""
    by_noise = {short_name(case): case for case in cases if "_normal_1mm_" in case.image.name}
    for name, case in sorted(by_noise.items()):
        yield name, load_case(case, plain(slice="axial:90").plane), "axial:90"


def ibsr_slices(cases):
    """Yield four 256 x 256 slices of one subject: WM, GM, and other for the rest of the brain."""
    for case in [case for case in cases if "ibsr" in case.image.name.lower()][:1]:
        subject = load_case(case)
        tissue, inside = subject.truth.data, (subject.mask or subject.image).data != 0
        truth = subject.truth.holding(np.where(tissue > 1, tissue, inside).astype(np.uint8))
        for index in (45, 55, 65, 75):
            plane, roi = f"coronal:{index}", truth.holding(np.zeros_like(truth.data))
            cut = plain(slice=plane).plane
            space.take_slice(roi, cut).data[...] = space.take_slice(truth, cut).data
            yield f"{short_name(case)}, {plane}", replace(subject, roi=roi, truth=truth), plane


def cell(runs):
    energies, errors = [run.energy for run in runs], [100 * run.error_rate_all for run in runs]
    if len(runs) == 1:
        return f"{energies[0]:,.1f}; {errors[0]:.2f} %"
    return (
        f"{mean(energies):,.1f} ± {stdev(energies):.1f}; {mean(errors):.2f} ± {stdev(errors):.2f} %"
    )


def table(title, model, slices):
    columns = {name: COLUMNS[name] for name in COLUMNS if model == "potts" or name != "Graph cut"}
    bounded = ["Proven bound"] if model == "potts" else []

    def row(name, subject, plane):
        variants = {key: plain(model=model, slice=plane, **each) for key, each in columns.items()}
        runs = run_case(subject, variants, REPEATS)
        cells = [cell([run for run in runs if run.variant == key]) for key in columns]
        return name, *cells, *(f"{runs[0].lower_bound:,.1f}" for _ in bounded)

    rows = (row(*each) for each in slices)
    print_table(f"{title}: energy; error over all pixels", ["Slice", *columns, *bounded], rows)


def main(folder):
    cases = [case for case in find_cases([Path(folder)])[0] if case.contrast == "t1"]
    if not cases:
        sys.exit(f"{folder} holds no BrainWeb or IBSR scan with a truth; see data/README.md.")
    table("Table 1, Potts on BrainWeb", "potts", brainweb_slices(cases))
    table("Table 2, compound on BrainWeb", "compound", brainweb_slices(cases))
    table("Table 3, Potts on IBSR", "potts", ibsr_slices(cases))
    table("Table 4, compound on IBSR", "compound", ibsr_slices(cases))


if __name__ == "__main__":
    main(*sys.argv[1:])
