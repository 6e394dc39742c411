"""The Potts solvers against gco and against the proven bound, on two threads.

python -m benchmarks.solvers [volumes] [labels] [slices] [stereo]
"""

import time
from statistics import median

import numpy as np
from scipy import ndimage

import mrfseg
from benchmarks.common import (
    data_folder,
    from_truth,
    labelled_scans,
    plain,
    potts_of,
    print_table,
    run_sections,
)
from benchmarks.gco_peer import gco_expansion
from mrfseg.image.reading import read
from mrfseg.mrf.pairwise import pairwise
from mrfseg.settings.method import ADMITS

SCANS = ("brainweb_added_noise", "ibsr")


def potts(case, beta, plane=None):
    return potts_of(from_truth(case, plain(slice=plane)), beta)


def timed(model, solver):
    """Return the run of median time, out of three."""
    runs = [mrfseg.solve(model, solver, threads=2) for _ in range(3)]
    return sorted(runs, key=lambda run: run.seconds)[1]


def volume_row(name, case, beta):
    model = potts(case, beta)
    peer, seconds = gco_expansion(model)
    local = mrfseg.solve(model, "icm").energy
    row = [name, beta, f"{seconds:.2f}"]
    for found in (timed(model, "iceps"), timed(model, "expansion")):
        closed = (local - found.energy) / (local - peer)
        row.append(f"{closed:.1%}, {found.seconds:.3f} s, {seconds / found.seconds:.1f}x")
    mrfseg.solve(potts(case, beta, "axial:90"), certify=True)  # compiles
    began = time.perf_counter()
    proven = mrfseg.solve(model, "expansion", certify=True, threads=2)
    extra = time.perf_counter() - began - proven.seconds
    return [*row, f"{(proven.energy - proven.lower_bound) / len(model.costs):.1e}, {extra:.2f} s"]


def volumes():
    cases = labelled_scans(*SCANS)
    problems = [(*each, 0.5) for each in cases.items()]
    problems += [(name, case, 1.0) for name, case in cases.items() if "IBSR" in name]
    header = ["Scan", "Beta", "gco, s", "ICEPS", "Expansion", "Bound: gap per site, extra time"]
    title = "Volumes: share of the gap from ICM to gco closed, time, speed-up over gco"
    print_table(title, header, (volume_row(*problem) for problem in problems))


def structures(image, truth, count):
    """Return costs as an atlas gives them, and a table that doubles pairs which never touch.

    The prior is the experts' `count` largest structures, blurred. Elsewhere a label costs 27 nats.
    """
    mask, sizes = truth > 0, np.bincount(truth[truth > 0])
    kept = np.argsort(-sizes)[: min(count, np.count_nonzero(sizes))]
    costs, touching = [], []
    for inside in (truth == label for label in kept):
        prior = ndimage.gaussian_filter(inside.astype(np.float32), 1.5, truncate=2.5)
        mean, std = image[inside].mean(), image[inside].std() + 1
        misfit = np.minimum(((image[mask] - mean) / std) ** 2 / 2, 8) + np.log(std)
        costs.append(misfit - np.log(prior[mask] + 1e-12))
        touching.append(np.isin(kept, truth[prior > 0.2]))
    table = np.where(np.array(touching) | np.transpose(touching), 1, 2) * (1 - np.eye(len(kept)))
    return np.stack(costs, axis=1, dtype=np.float32), mask, table


def levels(image, count):
    """Return the costs of grey levels in a slab, many plausible at a site, and a table of steps."""
    slab = image[:, :, image.shape[2] // 2 :][:, :, :20]
    values = slab[slab > 0] / np.quantile(slab[slab > 0], 0.999) * (count - 1)
    steps = np.arange(count)
    costs = ((values[:, None] - steps) / 1.2) ** 2 / 2
    return costs.astype(np.float32), slab > 0, np.minimum(abs(steps - steps[:, None]), 3)


def label_rows(name, costs, mask, table, betas):
    grid = mrfseg.grid_lattice(mask)
    for beta in betas:
        models = [pairwise(costs, grid, each, beta * grid.weights) for each in (None, table)]
        runs = [
            [timed(each, solver) for each in models] for solver in ("icm", "iceps", "expansion")
        ]
        times = [
            f"{a.seconds:.2f}, {b.seconds:.2f} ({b.seconds / a.seconds:.1f}x)" for a, b in runs
        ]
        energies = np.array([[run.energy for run in pair] for pair in runs])
        closed = (energies[0] - energies[1]) / (energies[0] - energies[2])
        yield name, "{:,} x {}".format(*costs.shape), beta, *times, "{:.0%}, {:.0%}".format(*closed)


def labels():
    image, truth = (
        read(data_folder() / f"miccai/1003{end}.nii.gz").data for end in ("", "_expert")
    )
    box = ndimage.find_objects(np.minimum(truth, 1).astype(int))[0]
    image, truth = image[box].astype(np.float32), truth[box].astype(int)
    joined = np.where(truth >= 100, 100 + truth % 2, truth)  # the cortex of each side as one

    def rows():
        yield from label_rows("Grey levels", *levels(image, 24), [0.4])
        for regions, count in ((joined, 24), (joined, 35), (truth, 140)):
            yield from label_rows("Structures", *structures(image, regions, count), [0.02, 0.4])

    header = ["Labels", "Sites x labels", "Beta", "ICM", "ICEPS", "Expansion", "ICEPS closes"]
    print_table("Many labels: seconds with Potts, with a table (their ratio)", header, rows())


def slices():
    results = {solver: [] for solver in ADMITS["potts"]}
    for name, case in labelled_scans(*SCANS).items():
        for index in (120, 140) if "IBSR" in name else (70, 90):
            for beta in (0.5, 0.9):
                model = potts(case, beta, f"axial:{index}")
                local = mrfseg.solve(model, "icm", certify=True)
                for solver, rows in results.items():
                    found = timed(model, solver)
                    above = found.energy - local.lower_bound
                    rows.append((above / (local.energy - local.lower_bound), above, found.seconds))

    def row(solver):
        left, above, seconds = zip(*results[solver], strict=True)
        closed = f"{1 - median(left):.1%} ({1 - max(left):.1%})"
        milliseconds = f"{median(seconds) * 1e3:.1f} ({max(seconds) * 1e3:.1f})"
        return solver, closed, f"{median(above):.2f} ({max(above):.2f})", milliseconds

    header = ["Solver", "Gap from ICM to the bound closed", "Nats above the bound", "ms"]
    title = f"{len(results['icm'])} slice problems: median (worst)"
    print_table(title, header, map(row, results))


def stereo():
    arrays = np.load(data_folder() / "middlebury" / "tsukuba.npz")
    weights = (arrays["weights_vertical"], arrays["weights_horizontal"])
    model = mrfseg.grid_model(arrays["unary"], arrays["pair_costs"], weights)
    peer, seconds = sorted(gco_expansion(model, scale=1) for _ in range(3))[1]
    rows = [("gco", f"{peer:,.0f}", "", f"{seconds:.2f}")]
    for solver in ("expansion", "swap", "trws", "bp"):
        found = timed(model, solver)
        above = f"{found.energy / peer - 1:+.2%}"
        rows.append((solver, f"{found.energy:,.0f}", above, f"{found.seconds:.2f}"))
    print_table("Tsukuba", ["Solver", "Energy", "Against gco", "Seconds"], rows)


if __name__ == "__main__":
    run_sections(volumes, labels, slices, stereo)
