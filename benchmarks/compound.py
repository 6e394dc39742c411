"""The compound model: ICEPS against annealing, and its errors against exact Potts.

    python -m benchmarks.compound [solvers] [errors] [volumes]

The default weights were chosen on BrainWeb's axial slices 55, 65, 85, 105 and 115, and in 3-D on
the left half of slices 52 to 63 and 104 to 115.
"""

from statistics import mean

from benchmarks.common import from_truth, labelled_scans, plain, potts_of, print_table, run_sections
from benchmarks.gco_peer import gco_expansion
from mrfseg.pipeline import stages
from mrfseg.study.compare.runs import load_case

HELD_OUT = (45, 70, 80, 90, 100, 125)


def solver_row(name, case, plane):
    fitted = from_truth(case, plain(slice=plane))

    def run(solver, **options):
        return stages.label(fitted, plain(model="compound", solver=solver, **options)).solution

    local, iceps, anneal = run("icm"), run("iceps"), run("anneal")
    sweeps = len(anneal.trace) - 1
    doubled = run("anneal", sweeps=2 * sweeps)
    equal = run("anneal", sweeps=round(sweeps * iceps.seconds / anneal.seconds))
    gap = local.energy - anneal.energy
    cells = [
        f"{(local.energy - found.energy) / gap:.0%}, {found.seconds:.2f} s"
        for found in (iceps, equal, anneal, doubled)
    ]
    return f"{name}, {plane}", f"{gap:.0f}", *cells


def solvers():
    cases = labelled_scans("brainweb_added_noise", "ibsr")
    rows = (
        solver_row(name, case, "axial:140" if "IBSR" in name else "axial:90")
        for name, case in cases.items()
    )
    header = ["Slice", "Gap, nats", "ICEPS", "Annealing, equal time", "Annealing", "Twice as long"]
    print_table("Compound: share of the gap from ICM to annealing closed, time", header, rows)


def segment(case, **options):
    settings = plain(**options)
    return stages.segment(load_case(case, settings.plane), settings)


def errors():
    def error(case, model):
        results = (segment(case, model=model, slice=f"axial:{index}") for index in HELD_OUT)
        return f"{mean(result.scores.error_rate for result in results):.2%}"

    cases = labelled_scans("brainweb_added_noise")
    rows = ((name, error(case, "potts"), error(case, "compound")) for name, case in cases.items())
    print_table(f"Error on axial slices {HELD_OUT}", ["Scan", "Potts", "Compound"], rows)


def volumes():
    def row(name, case):
        results = [segment(case, model=model, threads=2) for model in ("potts", "compound")]
        cells = [f"{r.scores.error_rate:.2%}, {r.solution.seconds:.1f} s" for r in results]
        _, peer = gco_expansion(potts_of(from_truth(case, plain()), 0.5))
        return name, *cells, f"{peer:.1f}", f"{results[1].solution.seconds / peer:.2f}"

    cases = labelled_scans("brainweb_added_noise")
    header = ["Scan", "Potts", "Compound", "gco on Potts, s", "Compound over gco"]
    title = "Error and solving time on whole volumes"
    print_table(title, header, (row(*each) for each in cases.items()))


if __name__ == "__main__":
    run_sections(solvers, errors, volumes)
