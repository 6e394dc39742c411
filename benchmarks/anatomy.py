"""The atlas, with default settings, against experts' labels and against SAMSEG.

python -m benchmarks.anatomy [miccai] [ibsr] [heads] [brainweb] [stages] [own_atlas] [samseg]

Scans that any constant was tuned on are listed in TUNED, and reported apart from the others.
"""

import csv
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import mrfseg
from benchmarks.common import data_folder, measure, print_table, run_sections
from mrfseg.image.names import stem
from mrfseg.image.resampling import bring_labels

TUNED = {
    *("1000", "1003", "1007", "1012", "1110", "1125", "IBSR_01", "IBSR_07", "IBSR_13"),
    *("IXI012", "IXI083", "IXI146", "IXI260", "IXI443", "IXI526", "older01", "older07"),
}
# Thalamus, caudate, putamen, pallidum, hippocampus and amygdala: FreeSurfer's numbers and MICCAI's.
DEEP = {10: 60, 11: 37, 12: 58, 13: 56, 17: 48, 18: 32, 49: 59, 50: 36, 51: 57, 52: 55, 53: 47}
DEEP |= {54: 31}
VENTRICLES = (4, 5, 31, 43, 44, 63), (49, 50, 51, 52)
RESCANS = ("1003", "1023"), ("1004", "1024")


def dice(a, b):
    return 2 * np.count_nonzero(a & b) / max(np.count_nonzero(a) + np.count_nonzero(b), 1)


def on_grid(path, result):
    return bring_labels(mrfseg.read(path), result.labels).data


def tissue_scores(labels, image, truth):
    """Score the voxels that have a tissue, and the sulci, which these experts leave unlabelled."""
    known = np.isin(truth, (1, 2, 3))
    ours, theirs = labels[known], truth[known]
    return {
        "Error, %": 100 * np.mean(ours != theirs),
        "GM": dice(ours == 2, theirs == 2),
        "WM": dice(ours == 3, theirs == 3),
        "Sulci": np.mean(labels[(image != 0) & ~known] < 2),
    }


def scored(result, truth):
    return tissue_scores(result.labels.data, result.image.data, on_grid(truth, result))


def structure_scores(ours, theirs, same_numbers=False):
    some = (ours > 0) | (theirs > 0)
    ours, theirs = ours[some], theirs[some]
    pairs = [(b if same_numbers else a, b) for a, b in DEEP.items()]
    scores = {
        "Deep structures": np.mean([dice(ours == a, theirs == b) for a, b in pairs]),
        "Ventricles": dice(np.isin(ours, VENTRICLES[same_numbers]), np.isin(theirs, VENTRICLES[1])),
    }
    if same_numbers:
        parcels = [dice(ours == k, theirs == k) for k in np.unique(theirs) if k >= 100]
        scores["Cortical parcels"] = np.mean(parcels)
    return scores


def people():
    with (data_folder() / "miccai" / "scans.tsv").open() as file:
        return {row["scan"]: row for row in csv.DictReader(file, delimiter="\t")}


def miccai_scores(name, **options):
    """Return a scan's scores, and its result."""
    base = data_folder() / "miccai" / name
    result = mrfseg.segment(f"{base}.nii.gz", **options)
    scores = scored(result, f"{base}_seg.nii.gz")
    if result.anatomy:
        expert = on_grid(f"{base}_expert.nii.gz", result)
        scores |= structure_scores(result.anatomy.labels.data, expert, "atlas" in options)
    return scores, result


def print_means(title, groups):
    """Print the mean of each score over each group's scans."""
    columns = list(dict.fromkeys(key for each in groups.values() for key in each[0]))
    rows = (
        [name, len(each), *(f"{np.mean([x.get(k, np.nan) for x in each]):.3f}" for k in columns)]
        for name, each in groups.items()
    )
    print_table(title, ["", "Scans", *columns], rows)


def apart(scores):
    return {
        "Tuned on": [each for name, each in scores.items() if name in TUNED],
        "Kept aside": [each for name, each in scores.items() if name not in TUNED],
        "All": list(scores.values()),
    }


def miccai():
    scores, volumes = {}, {}
    for name in people():
        scores[name], result = miccai_scores(name)
        volumes[name] = np.array([each.volume_ml for each in result.classes])
    print_means("MICCAI 2012", apart(scores))
    ages = [float(each["age"]) for each in people().values()]
    shares = [each[1] / each.sum() for each in volumes.values()]
    changes = [200 * abs(volumes[a] - volumes[b]) / (volumes[a] + volumes[b]) for a, b in RESCANS]
    row = np.corrcoef(ages, shares)[0, 1], *np.mean(changes, axis=0)[1:]
    header = ["GM's share against age, r", "Rescans differ in GM, %", "In WM, %"]
    print_table("MICCAI 2012, volumes", header, [[f"{each:.2f}" for each in row]])


def ibsr():
    scores = {}
    for truth in sorted(data_folder().glob("ibsr/*/*_seg.nii.gz")):
        result = mrfseg.segment(str(truth).replace("_seg", ""))
        scores[truth.parent.name] = scored(result, truth)
    print_means("IBSR", apart(scores))


def heads():
    scores = {}
    for path in sorted(data_folder().glob("heads/*_T1.nii.gz")):
        result = mrfseg.segment(path)
        theirs = on_grid(str(path).replace("_T1", "_dlmuse"), result)
        ours = result.anatomy.intracranial.data > 0
        deep = structure_scores(result.anatomy.labels.data, theirs)["Deep structures"]
        sizes = np.array([ours.sum(), np.count_nonzero(theirs)]) * result.labels.voxel_ml
        scores[path.name.split("_")[0]] = dice(ours, theirs > 0), *sizes, deep

    def row(name, each):
        overlap, ours, theirs, deep = np.transpose(each)
        figures = overlap.mean(), overlap.min(), np.corrcoef(ours, theirs)[0, 1], deep.mean()
        return name, len(each), *(f"{figure:.3f}" for figure in figures)

    header = ["", "Scans", "Intracranial Dice", "Worst", "Volumes, r", "Deep structures"]
    print_table(
        "Whole heads, against DLMUSE", header, map(row, *zip(*apart(scores).items(), strict=True))
    )


def brainweb_errors(path, tissues, **options):
    """Return the wrong voxels of these tissues in percent: outside the deep structures, and all."""
    result, data = mrfseg.segment(path, **options), data_folder()
    truth = on_grid(data / "brainweb" / "phantom_1.0mm_normal_crisp.rawb.gz", result)
    deep = on_grid(data / "rois" / "brainweb_deep.nii.gz", result) > 0
    scored, wrong = np.isin(truth, tissues), result.labels.data != truth
    return [f"{100 * wrong[where].mean():.2f}" for where in (scored & ~deep, scored)]


def noisy(level):
    return data_folder() / "brainweb_added_noise" / f"t1_icbm_normal_1mm_pn{level}_rf20.nii.gz"


def brainweb():
    rows = (
        [
            f"{level} %",
            *(
                x
                for a in ("auto", "none")
                for x in brainweb_errors(noisy(level), (1, 2, 3), atlas=a)
            ),
        ]
        for level in (3, 5, 7, 9)
    )
    header = ["Noise", "Outside the deep structures", "All", "The same without the atlas", "All"]
    print_table("BrainWeb, stripped, noise added: error, %", header, rows)
    rows = (
        [name.upper(), *brainweb_errors(next(data_folder().glob(f"brainweb/{name}_*")), (2, 3))]
        for name in ("t1", "t2", "pd")
    )
    print_table("BrainWeb, whole heads: wrong GM and WM, %", ["Contrast", *header[1:3]], rows)


def stages():
    """Leave out one stage at a time."""
    names = [name for name in people() if name not in TUNED][::2]
    variants = {
        "All stages": {},
        "No atlas": {"atlas": "none"},
        "No bias field": {"bias": False},
        "No denoising": {"denoise": False},
        "No partial volume": {"partial_volume": False},
        "No pair term": {"beta": 0},
    }

    def scores(options):
        further = {"BrainWeb 7 %, error": float(brainweb_errors(noisy(7), (1, 2, 3), **options)[0])}
        return [miccai_scores(name, **options)[0] | further for name in names]

    print_means("Stages, on MICCAI scans kept aside", {k: scores(v) for k, v in variants.items()})


def own_atlas():
    """Build an atlas from the challenge's training maps, and score it on the other scans."""
    folder, split = data_folder() / "miccai", {k: v["split"] for k, v in people().items()}
    maps = [folder / f"{name}_expert.nii.gz" for name in split if split[name] == "train"]
    with tempfile.TemporaryDirectory() as scratch:
        atlas = Path(scratch, "miccai.npz")
        command = ["-m", "mrfseg", "atlas", *maps, "--table", folder / "labels.tsv", "-o", atlas]
        subprocess.run([sys.executable, *command, "-q"], check=True)

        def scores(name):
            found, times = miccai_scores(name, atlas=atlas)[0], []
            for each in (atlas, "auto"):
                began = time.perf_counter()
                mrfseg.segment(folder / f"{name}.nii.gz", atlas=each)
                times.append(time.perf_counter() - began)
            return found | {"Time over the built-in's": times[0] / times[1]}

        tested = {name: scores(name) for name in split if split[name] == "test"}
    print_means("An atlas of MICCAI's 15 training maps", apart(tested))


def samseg():
    if not shutil.which("run_samseg"):
        sys.exit("Put run_samseg (PyPI's samseg) on the PATH.")

    def row(scan, truth):
        scan, truth = data_folder() / scan, data_folder() / truth
        with tempfile.TemporaryDirectory() as folder:
            ours = f"m/{stem(scan)}_structures.nii.gz"
            tools = {
                "s/seg.mgz": ["run_samseg", "-i", scan, "-o", "s"],
                ours: ["mrfseg", "segment", scan, "-q", "-o", "m"],
            }
            cells = [scan.name]
            for made, command in tools.items():
                seconds, peak = measure(folder, [*command, "--threads", "2"])
                labels = mrfseg.read(Path(folder, made))
                scores = structure_scores(
                    labels.data, bring_labels(mrfseg.read(truth), labels).data
                )
                cells += [f"{scores['Deep structures']:.3f}", f"{seconds:.1f}", round(peak)]
        return cells

    pairs = [(f"miccai/{name}.nii.gz", f"miccai/{name}_expert.nii.gz") for name in ("1004", "1116")]
    pairs.append(("heads/IXI039_T1.nii.gz", "heads/IXI039_dlmuse.nii.gz"))
    header = ["Scan", "SAMSEG: deep structures", "s", "MB", "mrfseg: deep structures", "s", "MB"]
    print_table("Against SAMSEG, two threads", header, (row(*pair) for pair in pairs))


if __name__ == "__main__":
    run_sections(miccai, ibsr, heads, brainweb, stages, own_atlas, asked=[samseg])
