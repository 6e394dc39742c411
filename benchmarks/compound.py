"""The compound model: ICEPS against annealing, and its errors against exact Potts.

    python -m benchmarks.compound [solvers] [errors] [volumes]

The default weights were chosen on BrainWeb's axial slices 55, 65, 85, 105 and 115, and in 3-D on
the left half of slices 52 to 63 and 104 to 115.
"""

from statistics import mean

from benchmarks.common import from_truth, labelled_scans, plain, print_table, run_sections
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
    def cell(case, model):
        result = segment(case, model=model, threads=2)
        return f"{result.scores.error_rate:.2%}, {result.solution.seconds:.1f} s"

    cases = labelled_scans("brainweb_added_noise")
    rows = ((name, cell(case, "potts"), cell(case, "compound")) for name, case in cases.items())
    print_table("Error and solving time on whole volumes", ["Scan", "Potts", "Compound"], rows)


if __name__ == "__main__":
    run_sections(solvers, errors, volumes)
