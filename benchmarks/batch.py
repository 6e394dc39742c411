"""Whole studies: memory, throughput, being killed, and size.

    python -m benchmarks.batch [hundred] [jobs] [kills] [size] [resuming] [summary] [reporting]

Every figure is of a whole `mrfseg segment` process with default settings, on phantoms.
"""

import json
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from statistics import median
from typing import NamedTuple

import mrfseg
from mrfseg.anatomy.phantom import phantom as make_phantom
from mrfseg.image.writing import encode
from mrfseg.settings.method import Settings
from mrfseg.settings.run import Inputs, Outputs, Running
from mrfseg.study.job import result_of, write
from mrfseg.study.plan import plan

SEGMENT = [sys.executable, "-m", "mrfseg", "segment", "--quiet"]
TWO_MM, ONE_MM, TENFOLD = (88, 104, 88), (176, 208, 176), (379, 448, 379)


class Run(NamedTuple):
    seconds: float
    megabytes: dict[int, float]  # the peak so far, by the number of results done


def phantoms(folder, shape, count):
    """Write `count` scans, of at most four different brains."""
    brains = [encode(make_phantom(shape, seed=seed).image) for seed in range(min(count, 4))]
    paths = [folder / f"{shape[0]}-{number:03}.nii.gz" for number in range(count)]
    for number, path in enumerate(paths):
        path.write_bytes(brains[number % len(brains)])
    return paths


def segment(images, *options):
    """Time a run into a new folder, and follow its memory."""
    out = Path(tempfile.mkdtemp(dir=images[0].parent))
    started, megabytes = time.perf_counter(), {}
    process = subprocess.Popen([*SEGMENT, *images, *options, "-o", out])
    while process.poll() is None:
        with suppress(OSError, IndexError):  # it has just ended
            megabytes[len(list(out.glob("*_report.json")))] = peak(process.pid)
        with suppress(subprocess.TimeoutExpired):
            process.wait(0.02 if len(images) == 1 else 0.2)
    if process.returncode:
        sys.exit("the run failed")
    return Run(time.perf_counter() - started, megabytes)


def peak(pid):
    """Return the high-water marks of a process and its children, summed, in MB (Linux)."""
    own = int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) * 1024e-6
    return own + sum(map(peak, Path(f"/proc/{pid}/task/{pid}/children").read_text().split()))


def hundred(folder):
    images = phantoms(folder, TWO_MM, 100)
    single = median(segment([image]).seconds for image in images[:8])
    [tiny], rois = phantoms(folder, (32, 32, 1), 1), folder / "rois.nii.gz"
    rois.write_bytes(encode(make_phantom((32, 32, 1)).rois))
    start_up = median(segment([tiny], "--roi", rois, "--no-bias").seconds for _ in range(5))
    batch = segment(images)
    early, late = (max(mb for done, mb in batch.megabytes.items() if done < n) for n in (12, 100))
    yield "A single run on a 2 mm brain", f"{single:.2f} s"
    yield "Start-up: a run with ROIs on 32 x 32 pixels", f"{start_up:.2f} s"
    yield "A scan among 100", f"{batch.seconds / 100:.2f} s, against {single - start_up:.2f} s"
    yield "Peak memory after 12 scans and after 100", f"{early:.0f} MB and {late:.0f} MB"


def jobs(folder):
    images = phantoms(folder, ONE_MM, 30)
    one = segment(images, "--threads", "1").seconds
    two = segment(images, "--jobs", "2").seconds
    yield f"{len(images)} brains at 1 mm, one job of one thread", f"{one:.1f} s"
    yield "The same, two jobs", f"{two:.1f} s: {one / two:.2f} times the throughput"


def kills(folder, times=20):
    images, moments = phantoms(folder, TWO_MM, 60), random.Random(0)
    calm, out = folder / "calm", folder / "killed"
    command = [*SEGMENT, *images, "--jobs", "2", "--resume", "-o"]
    subprocess.run([*command, calm], check=True)
    pace = _seconds_between(calm) / times  # so that work is left for every kill

    def differing():
        found = out.glob("*.nii.gz")
        return sum(path.read_bytes() != (calm / path.name).read_bytes() for path in found)

    killed = partial = drafts = 0
    for _ in range(times):
        before = set(out.rglob("*.draft"))
        process = subprocess.Popen([*command, out], start_new_session=True)
        while set(out.rglob("*.draft")) <= before and process.poll() is None:
            time.sleep(0.001)
        time.sleep(moments.choice([0, moments.uniform(0, pace)]))  # half fall amid a write
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
        killed += process.wait() < 0
        partial += differing()
        drafts += any(out.rglob("*.draft"))
    subprocess.run([*command, out], check=True)
    names = [{path.name for path in each.iterdir()} for each in (calm, out)]
    yield "Kills of a batch of 60", f"{killed}, of which {drafts} left drafts"
    yield "Partial or differing volumes seen after a kill", str(partial)
    yield (
        "Files that differ, lack or linger at the end",
        str(differing() + len(names[0] ^ names[1])),
    )


def _seconds_between(folder):
    times = [path.stat().st_mtime for path in folder.iterdir()]
    return max(times) - min(times)


def size(folder):
    figures = []
    for shape in (ONE_MM, TENFOLD):
        run = segment(phantoms(folder, shape, 1))
        figures.append((run.seconds, max(run.megabytes.values())))
        yield " x ".join(map(str, shape)) + " voxels", "{:.1f} s, {:.0f} MB".format(*figures[-1])
    growth = (large / small for small, large in zip(*figures, strict=True))
    yield "Growth at ten times the voxels", "{:.1f} in time, {:.1f} in memory".format(*growth)


def resuming(folder):
    """Time a study that is up to date. Its results are one real result, stored under many names."""
    [first] = phantoms(folder, (32, 32, 1), 1)
    result, times = mrfseg.segment(first), []
    for count in (1_000, 10_000):
        images, out = [folder / f"{count}-{n}.nii.gz" for n in range(count)], folder / f"out{count}"
        for image in images:
            os.link(first, image)
        outputs, running = Outputs(html=False), Running(output=str(out))
        for job in plan(images, Inputs(), Settings(), outputs, running):
            write(job, result_of(job), result, time.perf_counter())
        began = time.perf_counter()
        subprocess.run([*SEGMENT, *images, "--no-html", "--resume", "-o", out], check=True)
        times.append(time.perf_counter() - began)
        yield f"Resuming {count:,} finished scans, with the summary", f"{times[-1]:.1f} s"


def summary(folder):
    """Time the group level, and its page. Each result is one head's, with its figures varied."""
    head, noise = mrfseg.segment(make_phantom(scalp=True).image), random.Random(0)
    files = head.save(folder)

    def varied(text):
        return float(text) * noise.gauss(1, 0.05)

    for count in (1_000, 2_000, 4_000):
        dataset, out = folder / f"raw{count}", folder / f"out{count}"
        for number in range(count):
            person, session = f"sub-{number // 2:04}", f"ses-{number % 2 + 1}"
            raw, made = (top / person / session / "anat" for top in (dataset, out))
            for each in (raw, made):
                each.mkdir(parents=True)
            stem = f"{person}_{session}"
            (raw / f"{stem}_T1w.nii.gz").touch()
            record = json.loads(files["report"].read_text(), parse_float=varied)
            (made / f"{stem}_report.json").write_text(json.dumps(record, indent=2))
            os.link(files["html"], made / f"{stem}_report.html")
            os.link(files["thumbnail"], made / f"{stem}_thumbnail.png")
        began, before = time.perf_counter(), sum(os.times()[2:4])
        subprocess.run([*SEGMENT[:3], "bids", dataset, out, "group", "--quiet"], check=True)
        seconds, cpu = time.perf_counter() - began, sum(os.times()[2:4]) - before
        yield f"The summary of {count:,} scans", f"{seconds:.1f} s; {cpu:.1f} s of CPU"
    if chromium := shutil.which("chromium"):
        yield "Opening the page of 1,000", f"{opening(chromium, folder / 'out1000'):.1f} s"


def opening(chromium, folder):
    """Return the median time until a study's page is drawn, offline."""
    from playwright.sync_api import sync_playwright

    times = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        for _ in range(5):
            with browser.new_page(offline=True) as tab:
                tab.goto((folder / "summary.html").as_uri())
                drawn = "requestAnimationFrame(() => setTimeout(() => done(performance.now())))"
                times.append(tab.evaluate(f"new Promise(done => {drawn})") / 1000)
    return median(times)


def reporting(folder):
    """Time the pages of a 1 mm head, as the difference that --no-html makes."""
    path = folder / "head.nii.gz"
    path.write_bytes(encode(make_phantom(ONE_MM, scalp=True).image))
    runs = [[segment([path], *more).seconds for more in ([], ["--no-html"])] for _ in range(7)]
    full, bare = (min(each) for each in zip(*runs, strict=True))
    yield "A 1 mm head with its page and thumbnail, and without", f"{full:.2f} s and {bare:.2f} s"


def main(chosen):
    sections = {
        section.__name__: section
        for section in (hundred, jobs, kills, size, resuming, summary, reporting)
    }
    if not set(chosen) <= sections.keys():
        sys.exit(__doc__)
    print("## Studies\n\n| | Measured |\n|---|---|")
    for name in chosen or sections:
        with tempfile.TemporaryDirectory() as folder:
            segment(phantoms(Path(folder), TWO_MM, 1))  # compiles
            for row in sections[name](Path(folder)):
                print("| {} | {} |".format(*row), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
