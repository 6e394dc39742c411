"""TIFF pictures and stacks, through tifffile: columns, rows and pages, as ITK and ImageJ count."""

import logging
import math
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray
from PIL import Image, ImageSequence

from mrfseg._arrays import Doubles
from mrfseg.errors import InputError
from mrfseg.image.formats import MILLIMETRES, filtered_log, inverted
from mrfseg.image.volume import Volume, as_volume, check_shape

_MOST_CHANNELS = 7  # that ImageJ shows together; tifffile calls any stack's pages channels
_NO_CODEC = "imagecodecs|not supported"  # in tifffile's messages
_BY_PILLOW = (tifffile.COMPRESSION.LZW, tifffile.COMPRESSION.JPEG)


def read(path: Path) -> Volume:
    """Read every page. Only an ImageJ file has a voxel size, and none has a place in space."""
    with filtered_log("tifffile", _raise_errors), tifffile.TiffFile(path) as file:
        page, series = file.pages.first, file.series
        if any(each.shape != series[0].shape for each in series):
            raise InputError(f"{path}: its pages differ in size; save one picture or one stack")
        sizes = zip(series[0].axes, series[0].shape, strict=True)
        stacked = [(axis, n) for axis, n in [("", len(series)), *sizes] if axis not in [*"YXS"]]
        channels = [k for k, (axis, n) in enumerate(stacked) if axis == "C" and n <= _MOST_CHANNELS]
        pages = [n for k, (_, n) in enumerate(stacked) if n > 1 and k not in channels]
        shape = (page.imagewidth, page.imagelength, *pages[::-1])
        bands = page.samplesperpixel * math.prod(stacked[k][1] for k in channels)
        check_shape(str(path), shape, 2 * bands * math.ceil(page.bitspersample / 8))
        data = _pixels(file, path).reshape(*(n for _, n in stacked), *shape[1::-1], -1)
        data = np.moveaxis(data, channels, [-2] * len(channels)).reshape(*shape[::-1], bands)
        data = np.moveaxis(data.T, 0, -1)
        affine, colours = _voxel_size(file), None if channels else page.colormap
    alpha = page.samplesperpixel in (2, 4) and bool(page.extrasamples)
    volume = as_volume(
        data[..., :-1] if alpha else data, None, str(path), colour=True, contrasts=bool(channels)
    )
    volume = replace(volume, affine=affine, placed=False)  # a microscope's voxels may be any size
    if colours is not None and data.dtype == np.uint8:
        volume = replace(volume, palette=(colours.T >> 8 * (colours.max() > 255)).astype(np.uint8))
    return replace(volume, opaque=data[..., -1].reshape(volume.grid) > 0) if alpha else volume


def _raise_errors(record: logging.LogRecord) -> bool:
    """tifffile only logs that a file is cut short, and goes on with the pages before the cut."""
    if record.levelno >= logging.ERROR:
        raise ValueError("pages are missing")
    return False


def _pixels(file: Any, path: Path) -> NDArray[Any]:
    """Return all pages as a viewer shows them, with any samples last."""
    page = file.pages.first
    negative = page.photometric == tifffile.PHOTOMETRIC.MINISWHITE
    if page.compression in _BY_PILLOW:  # tifffile leaves these to a very large package
        with Image.open(path) as image:
            data = np.stack([np.array(frame) for frame in ImageSequence.Iterator(image)])
        if negative and page.bitspersample <= 8:
            data = ~data  # as stored: Pillow inverts only these
    else:
        try:
            data = np.stack([series.asarray(maxworkers=1) for series in file.series])
        except (ImportError, ValueError) as error:
            if isinstance(error, ValueError) and not re.search(_NO_CODEC, str(error)):
                raise
            codec = page.compression.name + " with a predictor" * (page.predictor > 1)
            raise InputError(
                f"{path} is encoded as {codec}, which cannot be read; "
                "save it uncompressed, or with LZW"
            ) from error
        axes = file.series[0].axes
        data = np.moveaxis(data, 1 + axes.index("S"), -1) if "S" in axes else data
    # ImageJ draws a mask's object, which is 255, in black.
    if negative and not (file.is_imagej and np.isin(data, (0, 255)).all()):
        return inverted(data, max(page.bitspersample, 8))
    return data


def _voxel_size(file: Any) -> Doubles | None:
    notes = file.imagej_metadata or {}
    units = [str(notes.get(f"{axis}unit", notes.get("unit"))).lower() for axis in ("", "y", "z")]
    steps = [*np.reciprocal(file.pages.first.resolution, dtype=float), notes.get("spacing", 1)]
    sizes = np.abs(steps) * [MILLIMETRES.get(unit, 0) for unit in units]
    return np.diag([*sizes, 1]) if np.isfinite(sizes).all() and sizes.all() else None
