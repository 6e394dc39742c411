"""The Potts solvers against gco and against the proven bound, on two threads.

python -m benchmarks.solvers [volumes] [slices] [stereo]
"""

import time
from statistics import median

import numpy as np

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
    run_sections(volumes, slices, stereo)
