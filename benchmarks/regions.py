"""The label-cost model: counting regions, photographs, gco, and whole processes.

python -m benchmarks.regions [counting] [photographs] [against_gco] [processes]
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from itertools import product
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.io import loadmat
from skimage.segmentation import felzenszwalb

import mrfseg
from benchmarks.common import CONFIGS, data_folder, print_table, run_sections
from benchmarks.mosaics import LAYOUTS, covering_and_variation, mosaic
from mrfseg.image.names import stem
from mrfseg.image.reading import read
from mrfseg.pipeline.conform import Subject, conform
from mrfseg.pipeline.cropping import marked
from mrfseg.regions.finding import pose
from mrfseg.settings.method import Settings

SHAPES = ((64, 80), (96, 96), (128, 128), (200, 150))
# A common setting, then the best of sixty on our tuning photographs and on the others.
FELZENSZWALB = ((400, 0.8, 500), (300, 2.2, 800), (300, 1.6, 1300))


def regions_of(image, **options):
    found = mrfseg.segment(image, **{"model": "label-cost", "classes": "auto", **options})
    return found.labels.to_array()


def photos(folder="bsds"):
    return sorted((data_folder() / folder).glob("*.jpg"))


def counting():
    def row(noise):
        right = {False: 0, True: 0}
        for seed, (count, layout, colour) in enumerate(product(range(2, 9), LAYOUTS, right)):
            image, _ = mosaic(count, layout, SHAPES[(count + seed // 2) % 4], noise, colour, seed)
            right[colour] += regions_of(image).max() == count
        return [noise, *(f"{each} of 28" for each in right.values())]

    title = "Right number of regions, 2 to 8; eight grey levels are 28 apart"
    print_table(title, ["Noise SD", "Grey", "Colour"], map(row, (0, 5, 10, 20)))


def photographs():
    more = photos("bsds_more")
    sets = {"Forty that set our defaults": photos() + more[::2], "Twenty others": more[1::2]}

    def score(path, segment):
        labels, drawn = segment(path), loadmat(path.with_suffix(".mat"))["groundTruth"][0]
        return np.mean([covering_and_variation(labels, d["Segmentation"][0, 0]) for d in drawn], 0)

    def row(name, segment):
        means = (np.mean([score(path, segment) for path in paths], 0) for paths in sets.values())
        return [name, *("{:.3f}, {:.2f}".format(*each) for each in means)]

    def peer(setting):
        return lambda path: felzenszwalb(np.asarray(Image.open(path)), *setting)

    tools = {"mrfseg": regions_of, "mrfseg, split": lambda path: regions_of(path, solver="split")}
    tools |= {f"Felzenszwalb {setting}": peer(setting) for setting in FELZENSZWALB}
    title = "BSDS: segmentation covering, variation of information in bits"
    print_table(title, ["Tool", *sets], (row(*tool) for tool in tools.items()))


def twelve_models(path, **weights):
    """Return a photograph's energy at zero label cost, with the models of twelve regions."""
    settings = Settings(model="label-cost", regions="objects", **weights)
    scan = marked(conform(Subject(read(path)), settings), settings, zeros=True).scan
    energy = pose(scan, scan.values.reshape(3, -1).T.copy(), "colour", settings)[0].sites
    labels = regions_of(path, classes=12, **weights).astype(np.int32).ravel() - 1
    costs = energy.costs(energy.state(labels).models)
    return energy.graph.model(np.arange(len(labels), dtype=np.int32), costs, labels, 0.0)


def against_gco():
    from benchmarks.gco_peer import gco_expansion

    def row(path, weights):
        model = twelve_models(path, **weights)
        peer, seconds = gco_expansion(model)
        ours = mrfseg.solve(model, "expansion", threads=2)
        named = ", ".join(f"{name} {value}" for name, value in weights.items()) or "default"
        times = f"{ours.seconds:.2f}", f"{seconds:.2f}", f"{ours.seconds / seconds:.2f}"
        return [path.stem, named, f"{ours.energy / peer - 1:+.4%}", *times]

    light = {"beta": 4, "elastic": 1}
    cases = product(photos()[:2], ({**light, "neighbours": 4}, light, {}))
    header = ["Photograph", "Weights", "Energy above gco's", "Expansion, s", "gco, s", "Ratio"]
    print_table("Twelve fixed models, every pixel", header, (row(*case) for case in cases))


def process(path, folder):
    """Return the seconds, peak megabytes and regions of one whole command."""
    options = ["--config", CONFIGS / "regions.toml", "--threads=2", "--overwrite", "-q", "-o"]
    began = time.perf_counter()
    child = subprocess.Popen([sys.executable, "-m", "mrfseg", "segment", path, *options, folder])
    _, status, usage = os.wait4(child.pid, 0)
    seconds = time.perf_counter() - began
    assert status == 0, path
    report = json.loads((folder / f"{stem(path)}_report.json").read_text())
    return seconds, usage.ru_maxrss / 1024, len(report["classes"])


def processes():
    def row(name, paths):
        process(paths[0], folder)  # compiles
        seconds, megabytes, found = np.transpose([process(path, folder) for path in paths])
        figures = np.median(seconds), seconds.max()
        return [name, *(f"{s:.1f}" for s in figures), int(megabytes.max()), int(np.median(found))]

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        Image.open(photos()[0]).resize((4242, 2830)).save(folder / "large.jpg", quality=92)
        inputs = {
            "481 x 321 photographs": photos()[::4],
            "One of them enlarged to 12 megapixels": [folder / "large.jpg"] * 3,
            "1 mm head, 7.1 M voxels": [data_folder() / "scans/ch2.nii.gz"] * 3,
        }
        header = ["Input", "Median, s", "Longest, s", "MB", "Regions"]
        print_table("Whole processes", header, (row(*each) for each in inputs.items()))


if __name__ == "__main__":
    run_sections(counting, photographs, against_gco, processes)
