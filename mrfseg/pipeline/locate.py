"""Locate: which voxels hold brain and CSF, by the atlas where it applies."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from mrfseg._arrays import Bools, Labels, floats
from mrfseg.anatomy.atlas import BUILT_IN, CERTAIN, load_atlas
from mrfseg.anatomy.cavity import one_piece
from mrfseg.anatomy.head import Head, find_head
from mrfseg.anatomy.skull import refuse_head
from mrfseg.anatomy.target import Target
from mrfseg.errors import InputError, UsageError
from mrfseg.image import space
from mrfseg.image.scan import Frame, Scan
from mrfseg.image.values import as_region
from mrfseg.pipeline.conform import Conformed
from mrfseg.pipeline.cropping import Located, crop, marked, nothing_to_label, without_ripples
from mrfseg.settings.method import ATLASES, Settings

FEW = 1e-3  # a smaller share of blank voxels passes as outliers
POSSIBLE = 0.02  # the least probability of brain or CSF at which a voxel of a head is labelled


def locate(conformed: Conformed, settings: Settings) -> Located:
    """Return the scan of the brain, and refuse what has more in it than the classes describe."""
    subject, _, table, drawn = conformed
    image = subject.image
    colour = image.data.ndim == 4
    if table.is_tissues and colour and drawn is None:
        raise InputError(
            "a colour picture has no CSF, GM and WM; add --model label-cost --classes auto"
        )
    in_space = image.affine is not None and image.placed and min(image.grid) > 1 and not colour
    applies = settings.atlas != "none" and in_space and table.is_tissues and not subject.priors
    if not applies and settings.atlas not in ATLASES:
        raise UsageError(
            "an atlas needs a volume with a place in space, the classes CSF, GM and WM, and no "
            "--prior; leave out --atlas"
        )
    if applies and drawn is None:
        return _by_atlas(conformed, settings)

    located = marked(conformed, settings)
    scan, hints = located.scan, located.hints
    if table.is_tissues and settings.robust and (blank := _blank(scan, hints.rois)) is not None:
        located, scan = replace(located, blank=blank), replace(scan, mask=scan.mask & ~blank)
    own_classes = drawn is not None or len(hints.priors) == len(table)
    only_brain = len(table) <= 3 and any(label.tissue for label in table)
    try:
        if only_brain or not (own_classes or colour):
            refuse_head(scan, table.is_tissues and not located.masked, hints.rois)
    except InputError:
        if not applies or located.masked:
            raise
        head, frame, _ = _find(conformed, settings)  # the ROIs keep the classes
        cavity = one_piece(head.inside > CERTAIN // 2)
        return replace(crop(conformed, settings, frame, cavity), masked=True)
    return located


def _by_atlas(conformed: Conformed, settings: Settings) -> Located:
    subject, image = conformed.subject, conformed.subject.image
    head, frame, signal = _find(conformed, settings)
    mask = (
        np.ones(head.inside.shape, bool)
        if head.stripping.tight
        else head.inside > POSSIBLE * CERTAIN
    )
    if head.stripping.done:
        mask &= signal
    if subject.mask is not None:
        mask &= frame.crop(as_region(subject.mask))
    if image.opaque is not None:
        mask &= frame.crop(image.opaque)
    return replace(crop(conformed, settings, frame, mask), head=head)


def _find(conformed: Conformed, settings: Settings) -> tuple[Head, Frame, Bools]:
    """Return the atlas fitted to the whole image, whatever the mask, and its box of the brain.

    The last value tells which voxels of that box are not blank.
    """
    image = conformed.subject.image
    signal = image.data != 0
    if image.data.dtype.kind == "f":
        signal &= np.isfinite(image.data)
    if not signal.any():
        raise nothing_to_label(replace(conformed.subject, mask=None), None)
    signal = without_ripples(image, signal)
    whole = Frame.around(signal, image, settings.plane)
    assert whole.affine is not None
    atlas = load_atlas(BUILT_IN if settings.atlas == "auto" else Path(settings.atlas).expanduser())
    # In a header's precision, so that saving the image changes nothing.
    affine = floats(whole.affine).astype(float)
    signal = whole.crop(signal)
    head = find_head(atlas, Target(np.where(signal, space.ras(image)[whole.box], 0), affine))
    x, y, z = (
        slice(outer.start + inner.start, outer.start + inner.stop)
        for outer, inner in zip(whole.box, head.box, strict=True)
    )
    return head, replace(whole, box=(x, y, z)), signal[head.box]


def _blank(scan: Scan, rois: Labels | None) -> Bools | None:
    """Return the mask's zero voxels that join the outside, unless they are few or in an ROI."""
    zero = scan.mask & ~scan.values.any(axis=0)
    if np.count_nonzero(zero) <= FEW * np.count_nonzero(scan.mask):
        return None
    from scipy import ndimage

    empty = np.pad((zero | ~scan.mask).squeeze(), 1, constant_values=True)
    pieces = ndimage.label(empty)[0]
    outside = pieces[(slice(1, -1),) * pieces.ndim] == pieces.flat[0]
    blank = zero & outside.reshape(zero.shape)
    return None if rois is not None and rois[blank].any() else blank
