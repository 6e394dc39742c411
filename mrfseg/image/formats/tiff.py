"""TIFF pictures and stacks, through tifffile: columns, rows and pages, as ITK and ImageJ count."""

import logging
import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray
from PIL import Image, ImageSequence

from mrfseg._arrays import Doubles
from mrfseg.errors import InputError
from mrfseg.image.formats import filtered_log
from mrfseg.image.volume import Volume, as_volume, check_shape

_MILLIMETRES = {"cm": 10, "mm": 1, "micron": 1e-3, "um": 1e-3, "\\u00B5m": 1e-3}  # ImageJ's units


def read(path: Path) -> Volume:
    """Read every page. Only an ImageJ file has a voxel size, and none has a place in space."""
    with filtered_log("tifffile", _raise_errors), tifffile.TiffFile(path) as file:
        page, series = file.pages.first, file.series
        if any(each.shape != series[0].shape for each in series):
            raise InputError(f"{path}: its pages differ in size; save one picture or one stack")
        stacked = [
            n for n, axis in zip(series[0].shape, series[0].axes, strict=True) if axis not in "YXS"
        ]
        pages = [n for n in (len(series), *stacked) if n > 1][::-1]
        shape = (page.imagewidth, page.imagelength, *pages)
        check_shape(str(path), shape, 2 * page.samplesperpixel * math.ceil(page.bitspersample / 8))
        data = _pixels(file, path).reshape(*shape[::-1], page.samplesperpixel)
        data = np.moveaxis(data.T, 0, -1)
        affine, colours = _voxel_size(file), page.colormap
    alpha = data.shape[-1] in (2, 4) and bool(page.extrasamples)
    bands = data[..., :-1] if alpha else data
    volume = as_volume(bands, affine, str(path), colour=True, placed=False)
    if colours is not None and data.dtype == np.uint8:
        volume = replace(volume, palette=(colours.T >> 8 * (colours.max() > 255)).astype(np.uint8))
    return replace(volume, opaque=data[..., -1].reshape(volume.grid) > 0) if alpha else volume


def _raise_errors(record: logging.LogRecord) -> bool:
    """tifffile only logs that a file is cut short, and goes on with the pages before the cut."""
    if record.levelno >= logging.ERROR:
        raise ValueError("pages are missing")
    return False


def _pixels(file: Any, path: Path) -> NDArray[Any]:
    """Return all pages, with any samples last."""
    if file.pages.first.compression in (tifffile.COMPRESSION.LZW, tifffile.COMPRESSION.JPEG):
        with Image.open(path) as image:  # tifffile leaves these two to a very large package
            return np.stack([np.array(frame) for frame in ImageSequence.Iterator(image)])
    data = np.stack([series.asarray(maxworkers=1) for series in file.series])
    axes = file.series[0].axes
    return np.moveaxis(data, 1 + axes.index("S"), -1) if "S" in axes else data


def _voxel_size(file: Any) -> Doubles | None:
    notes = file.imagej_metadata or {}
    if notes.get("unit") not in _MILLIMETRES:
        return None
    sizes = np.array(
        [*np.reciprocal(file.pages.first.resolution, dtype=float), notes.get("spacing", 1)]
    )
    return np.diag([*sizes * _MILLIMETRES[notes["unit"]], 1])
