import csv
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner
from scipy import stats

from mrfseg.anatomy.phantom import phantom as make_phantom
from mrfseg.cli import main
from mrfseg.image.writing import encode
from mrfseg.pipeline import stages
from mrfseg.pipeline.conform import Subject
from mrfseg.settings.compare import PlainSettings
from mrfseg.study.compare.overall import paired
from mrfseg.study.compare.runs import run_case
from mrfseg.study.compare.tables import tables

COLUMNS = (
    "case model solver seed energy lower_bound error_rate error_rate_all "
    "dice_CSF dice_GM dice_WM seconds from_truth"
)


@pytest.fixture(scope="module")
def phantom():
    return make_phantom((40, 48, 12), noise=0.09)


@pytest.fixture
def scans(tmp_path, phantom):
    folder = tmp_path / "scans"
    folder.mkdir()
    (folder / "IBSR_01.nii.gz").write_bytes(encode(phantom.image))
    (folder / "IBSR_01_seg.nii.gz").write_bytes(encode(phantom.truth))
    return folder


@pytest.fixture
def compare(tmp_path):
    def compare(*arguments, status=0):
        words = ["compare", *map(str, arguments), "-o", str(tmp_path / "out")]
        outcome = CliRunner().invoke(main, words)
        assert outcome.exit_code == status, outcome.output
        table = tmp_path / "out" / "results.tsv"
        lines = table.read_text().splitlines() if table.exists() else []
        return outcome.output, list(csv.DictReader(lines, delimiter="\t"))

    return compare


def test_the_papers_experiment(compare, scans):
    (scans / "IBSR_02.nii.gz").touch()
    output, rows = compare(scans, "--repeats", 3, "--seed", 4)
    assert " ".join(rows[0]) == COLUMNS
    runs = [f"{row['solver']} {row['seed']}" for row in rows]
    assert runs == ["icm 4", "expansion 4", "iceps 4", "iceps 5", "iceps 6"]
    [bound] = {float(row["lower_bound"]) for row in rows}
    icm, expansion, *iceps = (float(row["energy"]) for row in rows)
    assert bound <= expansion < bound + 2 and bound <= min(iceps) and max(iceps) < icm
    assert {row["from_truth"] for row in rows} == {"true"}
    for words in ("IBSR_02.nii.gz: no truth", "IBSR_01_seg.nii.gz", "Above bound", " ± "):
        assert words in output


def test_a_slice_is_plain_gaussians_of_its_own_truth(compare, scans, phantom):
    _, [row] = compare(scans, "--slice", "axial:6", "--solvers", "icm", "--beta", 0)
    image, truth = phantom.image.data[:, :, 6], phantom.truth.data[:, :, 6]
    values, true = image[truth > 0], truth[truth > 0]
    fits = [stats.norm.fit(values[true == label]) for label in (1, 2, 3)]
    costs = -np.array([stats.norm.logpdf(values, *fit) for fit in fits])
    wrong = np.count_nonzero(costs.argmin(axis=0) + 1 != true)
    assert float(row["energy"]) == pytest.approx(costs.min(axis=0).sum(), rel=1e-5)
    assert float(row["error_rate"]) == pytest.approx(wrong / true.size)
    assert float(row["error_rate_all"]) == pytest.approx(wrong / truth.size)


def test_estimated_classes_are_not_marked(compare, scans):
    _, [row] = compare(scans, "--solvers", "icm", "--no-from-truth")
    assert row["from_truth"] == "false"


def test_pairings_that_cannot_work_are_skipped(compare, scans):
    output, _ = compare(scans, "--models", "compound", "--solvers", "swap", status=2)
    assert "swap cannot minimise the compound model" in output
    assert "not 'magic'" in compare(scans, "--solvers", "icm,magic", status=2)[0]
    output, rows = compare(scans, "--models", "potts,compound", "--solvers", "swap,split")
    assert "Skipped: swap cannot" in output and "Skipped: split finds" in output
    assert [(row["model"], row["solver"]) for row in rows] == [("potts", "swap")]


@pytest.mark.parametrize("model", ["compound", "label-cost"])
def test_other_models_have_their_own_energy_and_no_bound(compare, scans, phantom, model):
    _, [row] = compare(scans, "--models", model, "--solvers", "icm")
    subject = Subject(phantom.image, phantom.mask, phantom.truth)
    alone = stages.segment(subject, PlainSettings(model=model, solver="icm"))
    assert float(row["energy"]) == pytest.approx(alone.solution.energy) and not row["lower_bound"]


def test_a_config_sets_options_and_the_command_line_wins(compare, scans, tmp_path):
    (tmp_path / "c.toml").write_text('solvers = ["icm", "iceps"]\nrepeats = 4\nbeta = 0.25')
    output, rows = compare(scans, "--config", tmp_path / "c.toml", "--repeats", 2, "--quiet")
    assert not output and [row["solver"] for row in rows] == ["icm", "iceps", "iceps"]
    assert json.loads((tmp_path / "out/cases/IBSR_01.json").read_text())["runs"][0]["beta"] == 0.25


def test_results_are_kept_resumed_or_replaced(compare, scans, tmp_path):
    _, first = compare(scans, "--solvers", "icm")
    output, rows = compare(scans, "--solvers", "expansion", status=1)
    assert "--overwrite" in output and rows == first
    assert compare(scans, "--solvers", "icm", "--resume")[1] == first  # down to the seconds
    _, changed = compare(scans, "--solvers", "icm", "--beta", 2, "--resume")
    assert float(changed[0]["energy"]) > float(first[0]["energy"])

    other = shutil.copytree(scans, tmp_path / "other")
    assert compare(other, "--solvers", "icm", "--beta", 2, "--resume")[1] == changed
    (other / "IBSR_01.nii.gz").write_bytes(encode(make_phantom((40, 48, 12), noise=0.05).image))
    assert "was made from" in compare(other, "--solvers", "icm", "--resume", status=1)[0]
    assert compare(other, "--solvers", "icm", "--overwrite")[1][0]["energy"] != first[0]["energy"]


def test_a_bad_scan_costs_only_itself_and_namesakes_stay_apart(compare, scans, tmp_path):
    broken = shutil.copytree(scans, tmp_path / "broken") / "IBSR_01.nii.gz"
    broken.write_bytes(broken.read_bytes()[:999])
    output, rows = compare(scans, broken.parent, "--solvers", "icm", "--jobs", 2, status=1)
    assert "Error: broken_IBSR_01" in output and [row["case"] for row in rows] == ["scans_IBSR_01"]
    assert "failed" in (tmp_path / "out/results.html").read_text("utf-8")


def test_a_folder_without_cases_is_an_error(compare, tmp_path):
    (tmp_path / "1_24.buchar").touch()
    output, _ = compare(tmp_path, status=1)
    assert "version 1" in output and not (tmp_path / "out").exists()


def test_named_variants_share_a_bound_only_within_a_problem(phantom):
    weak = PlainSettings(solver="icm", beta=0.3)
    variants = {
        "one sweep": replace(weak, sweeps=1),
        "strong": replace(weak, beta=2),
        "cut": replace(weak, solver="expansion"),
    }
    subject = Subject(phantom.image, roi=phantom.truth, truth=phantom.truth)
    short, strong, cut = runs = run_case(subject, variants, repeats=3)
    assert [run.variant for run in runs] == list(variants)
    assert short.lower_bound == cut.lower_bound < strong.lower_bound
    assert cut.energy == stages.segment(subject, variants["cut"]).solution.energy
    [table] = tables([short, cut, replace(cut, energy=cut.energy + 0.2)])
    assert table.columns["Energy"][1] == (f"{cut.energy + 0.1:,.1f} ± 0.1", True)
    assert not table.columns["Energy"][0].best


def test_it_ends_with_means_and_paired_tests(compare, scans):
    for number in range(2, 7):
        other = make_phantom((40, 48, 12), noise=0.09, seed=number)
        (scans / f"100{number}.nii.gz").write_bytes(encode(other.image))
        (scans / f"100{number}_seg.nii.gz").write_bytes(encode(other.truth))
    output, rows = compare(scans, "--solvers", "icm,expansion", "--slice", "axial:6")
    icm, cut = (np.array([float(row["energy"]) for row in rows[n::2]]) for n in (0, 1))
    means, tests = output.split("means over 6 cases")[1].split("Wilcoxon")
    assert f"{icm.mean():,.1f}" in means and (icm > cut).all()
    [line] = (line.split() for line in tests.splitlines() if line.startswith("icm - expansion"))
    assert line[3:5] == [f"{(icm - cut).mean():+,.2f}", f"{2 / 2**6:.2g}"]


def test_differences_of_rounding_are_ties():
    energies = np.linspace(1e6, 2e6, 8)
    assert paired(energies + 1e-4, energies)[1] == 1 and paired(energies + 1, energies)[1] < 0.01


def test_a_real_slice(compare, data):
    _, rows = compare(data / "brainweb", "--slice", "axial:90", "--solvers", "expansion")
    [t1] = (row for row in rows if row["case"].startswith("t1"))
    assert len(rows) == 3 and 0.01 < float(t1["error_rate"]) < 0.08
    assert float(t1["energy"]) - float(t1["lower_bound"]) < 1
