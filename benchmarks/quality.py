"""Quality control: how many spoilt results are flagged, and how many sound ones.

    python -m benchmarks.quality [sound] [spoilt] [varied] [stripped]

Each whole head is spoilt in ten ways, each to a degree drawn between slight and severe. The limits
in mrfseg/pipeline/quality.py were chosen without every third scan, and those are reported apart.
"""

import zlib
from collections import Counter, defaultdict

import numpy as np
from scipy import fft, ndimage

import mrfseg
from benchmarks.common import data_folder, print_table, run_sections
from mrfseg.image import space
from mrfseg.image.names import stem
from mrfseg.image.volume import Volume

MOVED = 0.05  # a result is spoilt if its GM or WM differs by more from the sound scan's
CEREBELLUM = (7, 8, 46, 47)
SETS = {"heads": "*_T1.nii.gz", "miccai": "????.nii.gz", "ibsr": "*/IBSR_??.nii.gz"}
PARTS = ("tuned on", "kept aside")


class Head:
    """A sound scan in RAS order, its result, and ways to spoil it by a `degree` from 0 to 1.

    Each way returns the arguments of `mrfseg.segment`.
    """

    def __init__(self, path):
        read = mrfseg.read(path)
        self.spacing = space.ras_spacing(read)
        self.image = space.ras(read).astype(np.float32)
        self.result = mrfseg.segment(self.volume(self.image))
        self.labels = self.result.labels.data
        self.stripped = self.result.anatomy.intracranial_ml is None
        self.white = np.median(self.image[self.labels == 3])
        self.box = space.bounding_box(self.labels > 1)

    def volume(self, data):
        return Volume(data, np.diag([*self.spacing, 1]), "the spoilt scan")

    def scan(self, data):
        if self.stripped and data.shape == self.image.shape:
            data = data * (self.image != 0)
        return {"image": self.volume(data.astype(np.float32))}

    def distances(self, rng):
        """Return the millimetres from a place on the cerebrum's surface."""
        cerebrum = (self.labels > 1) & ~np.isin(self.result.anatomy.labels.data, (*CEREBELLUM, 16))
        points = np.argwhere(cerebrum)
        place = points[np.argmax(points @ (rng.normal(size=3) * self.spacing))]
        grid = np.indices(self.image.shape, sparse=True)
        return np.sqrt(
            sum(((g - p) * h) ** 2 for g, p, h in zip(grid, place, self.spacing, strict=True))
        )

    def motion(self, degree, rng):
        """Nod and shift six times while the lines of k-space are filled."""
        lines = fft.fftshift(fft.fftn(self.image), 1)
        starts = np.sort(rng.uniform(0.25, 0.75, 6) * lines.shape[1]).astype(int)
        for start, stop in zip(starts, [*starts[1:], None], strict=True):
            angle, *shift = rng.normal(0, 1 + 4 * degree, 4)
            moved = ndimage.rotate(self.image, angle, (1, 2), reshape=False)
            moved = ndimage.fourier_shift(fft.fftn(moved), shift / self.spacing / 2)
            lines[:, start:stop] = fft.fftshift(moved, 1)[:, start:stop]
        return self.scan(np.abs(fft.ifftn(fft.ifftshift(lines, 1))))

    def noise(self, degree, rng):
        """Add Rician noise of 5 to 25 % of the white matter's intensity."""
        real, imaginary = rng.normal(0, (0.05 + 0.2 * degree) * self.white, (2, *self.image.shape))
        return self.scan(np.hypot(self.image + real, imaginary))

    def missing_lobe(self, degree, rng):
        """Blank the brain within 35 to 70 mm of a place on its surface."""
        gone = (self.distances(rng) < 35 + 35 * degree) & (self.labels > 0)
        return self.scan(self.image * ~gone)

    def missing_cerebellum(self, degree, rng):
        """Strip the skull, and with it the lower half to all of the cerebellum."""
        cerebellum = np.isin(self.result.anatomy.labels.data, CEREBELLUM)
        top = np.quantile(np.nonzero(cerebellum)[2], min(0.5 + 0.75 * degree, 1))
        gone = ndimage.binary_dilation(cerebellum) & (np.arange(cerebellum.shape[2]) <= top)
        return self.scan(self.image * (self.labels > 0) * ~gone)

    def wrap_around(self, degree, rng):
        """Narrow the field of view to 80 to 100 % of the brain, so that the rest folds in."""
        axis = rng.integers(2)
        along, extent = np.moveaxis(self.image, axis, 0), self.box[axis]
        lost = round(0.1 * degree * (extent.stop - extent.start))
        folded = np.zeros_like(along[extent.start + lost : extent.stop - lost])
        np.add.at(folded, (np.arange(len(along)) - extent.start - lost) % len(folded), along)
        return self.scan(np.moveaxis(folded, 0, axis))

    def cut_off(self, degree, rng):
        """Leave 10 to 40 mm of the brain's top or bottom out of the field of view."""
        lost, extent = round((10 + 30 * degree) / self.spacing[2]), self.box[2]
        kept = slice(extent.start + lost, None) if rng.integers(2) else slice(extent.stop - lost)
        return self.scan(self.image[:, :, kept])

    def bad_mask(self, degree, rng):
        """Give a mask that is 2 to 8 mm too tight, or twice as far out of place."""
        mask, mm = self.labels > 0, 2 + 6 * degree
        if rng.integers(2):
            mask = ndimage.distance_transform_edt(mask, self.spacing) > mm
        else:
            axis = rng.integers(3)
            mask = np.roll(mask, round(2 * mm / self.spacing[axis]), axis)
        return self.scan(self.image) | {"mask": self.volume(mask)}

    def signal_loss(self, degree, rng):
        """Fade the signal within 25 to 60 mm of a place, as metal or a dead coil does."""
        return self.scan(self.image * -np.expm1(-((self.distances(rng) / (25 + 35 * degree)) ** 4)))

    def blur(self, degree, rng):
        """Smooth by a Gaussian of 3 to 9 mm at half its height."""
        return self.scan(
            ndimage.gaussian_filter(self.image, (3 + 6 * degree) / 2.355 / self.spacing)
        )

    def spike(self, degree, rng):
        """Add the stripes of one spike in k-space, of 10 to 40 % of the white matter's level."""
        grid = np.indices(self.image.shape, sparse=True)
        phase = sum(g * wave for g, wave in zip(grid, rng.uniform(-1, 1, 3), strict=True))
        return self.scan(
            np.abs(self.image + (0.1 + 0.3 * degree) * self.white * np.exp(1j * phase))
        )


WAYS = (
    *(Head.motion, Head.noise, Head.missing_lobe, Head.missing_cerebellum, Head.wrap_around),
    *(Head.cut_off, Head.bad_mask, Head.signal_loss, Head.blur, Head.spike),
)


def scans(folder):
    """Return a set's scans, each with the part that it belongs to."""
    paths = sorted((data_folder() / folder).glob(SETS[folder]))
    return [(path, PARTS[number % 3 == 2]) for number, path in enumerate(paths)]


def spoilings(path, head):
    """Yield each way's name, and the arguments of the scan spoilt in that way."""
    for way in WAYS:
        rng = np.random.default_rng(zlib.crc32(f"{stem(path)} {way.__name__}".encode()))
        yield way.__name__.replace("_", " "), way(head, rng.random(), rng)


def outcome(**arguments):
    """Return a scan's result, if it has one, and what was said against it."""
    try:
        result = mrfseg.segment(**arguments)
    except mrfseg.InputError:
        return None, ["refused"]
    return result, [flag.code for flag in result.flags]


def moved(result, sound):
    """Return whether GM or WM differs, as counted or as summed from fractions."""
    return any(
        abs(getattr(ours, kind) / getattr(theirs, kind) - 1) > MOVED
        for ours, theirs in zip(result.classes[1:], sound.classes[1:], strict=True)
        for kind in ("volume_ml", "fraction_ml")
    )


def tally(flagged):
    return f"{sum(flagged)} of {len(flagged)}"


def sound():
    flagged, values, named = defaultdict(list), defaultdict(list), []
    for folder in SETS:
        for path, part in scans(folder):
            result, codes = outcome(image=path)
            flagged[folder, part].append(bool(codes))
            named += [(stem(path), ", ".join(codes))] * bool(codes)
            for name, value in result.quality.items() if result else ():
                values[name, folder] += [value] * (value is not None)
    rows = [(folder, *(tally(flagged[folder, part]) for part in PARTS)) for folder in SETS]
    print_table("Sound scans that are flagged or refused", ("Scans", *PARTS), rows)
    print_table("Their flags", ("Scan", "Flags"), named)

    def spread(found):
        return f"{min(found):.3g} to {max(found):.3g}" if found else ""

    names = dict.fromkeys(name for name, _ in values)
    rows = [(name, *(spread(values[name, folder]) for folder in SETS)) for name in names]
    print_table("Their measures", ("Measure", *SETS), rows)


def spoilt(folder="heads", every=1):
    caught, harmless, said = defaultdict(list), defaultdict(list), defaultdict(Counter)
    for path, part in scans(folder)[::every]:
        head = Head(path)
        for way, arguments in spoilings(path, head):
            result, codes = outcome(**arguments)
            for row in (way, "all"):
                if result is None or moved(result, head.result):
                    caught[row, part].append(bool(codes))
                    said[row].update(codes)
                else:
                    harmless[row].append(bool(codes))
    rows = [
        (
            way,
            *(tally(caught[way, part]) for part in PARTS),
            ", ".join(f"{code} {count}" for code, count in said[way].most_common(3)),
            tally(harmless[way]),
        )
        for way in sorted(said, key=lambda way: (way == "all", way))
    ]
    title = f"Spoilt scans of {folder} whose GM or WM moved, and that are flagged or refused"
    print_table(title, ("Way", *PARTS, "Commonest flags", "Flagged, of those that held"), rows)


def stripped():
    spoilt("miccai", every=2)


def varied():
    paths = sorted((data_folder() / "varied").iterdir())
    rows = ((stem(path), ", ".join(outcome(image=path)[1])) for path in paths)
    print_table("Varied scans", ("Scan", "Flags"), rows)


if __name__ == "__main__":
    run_sections(sound, spoilt, varied, asked=[stripped])
