"""A further contrast: registered to the image, and brought onto its grid."""

from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from nibabel.affines import apply_affine, from_matvec

from mrfseg.errors import InputError
from mrfseg.image import space
from mrfseg.image.registration import Motion, register
from mrfseg.image.resampling import interpolate
from mrfseg.image.volume import Volume

# Less motion than this does less harm than interpolating. Registration tools differ by as much.
STILL_MM, STILL_VOXELS = 0.4, (0.25, 0.4)


class Channel(NamedTuple):
    """A contrast on the image's grid, and how it came there."""

    volume: Volume  # `opaque` within its field of view, if that is given
    motion: Motion | None  # None if it was not registered
    interpolated: bool

    @property
    def summary(self) -> dict[str, Any]:
        """Return what a report says of it."""
        return {
            "name": self.volume.name,
            "motion_mm": self.motion and round(self.motion.mm, 3),
            "motion_degrees": self.motion and round(self.motion.degrees, 3),
            "interpolated": self.interpolated,
        }


def bring_channel(channel: Volume, image: Volume, rigidly: bool = True) -> Channel:
    """Return a channel on an image's grid. Its values are kept wherever the voxels coincide."""
    if space.index_map(channel, image) is None:
        return Channel(space.align(channel, image), None, False)
    with suppress(InputError):  # on the image's grid, it may follow either of its two forms
        channel = space.align(channel, image)
    if motion := register(channel, image) if rigidly else None:
        assert channel.affine is not None
        motion = _snapped(motion, channel, image)
        channel = replace(channel, affine=np.linalg.inv(motion.matrix) @ channel.affine)
    elif space.is_same_grid(channel, image):
        channel = space.align(channel, image)
    exact = space.crop_or_pad(channel, image)
    brought = exact or interpolate(channel, image, stripped=True)
    if brought.opaque is not None and not brought.opaque.any():
        raise InputError(
            f"{channel.name} lies outside the field of view of {image.name}; "
            "check that it belongs to that image, or correct its header"
        )
    return Channel(brought, motion, exact is None)


def _snapped(motion: Motion, channel: Volume, image: Volume) -> Motion:
    """Return the nearest motion that puts voxel on voxel, if that is near enough."""
    assert channel.affine is not None and image.affine is not None
    index_map = np.linalg.inv(channel.affine) @ motion.matrix @ image.affine
    voxels = apply_affine(np.linalg.inv(image.affine), motion.points)
    turn = np.rint(index_map[:3, :3])
    offsets = apply_affine(index_map, voxels) - voxels @ turn.T
    corner = np.rint(offsets.mean(axis=0))
    same_size = np.allclose(np.abs(turn) @ image.spacing, channel.spacing, rtol=1e-4)
    left = np.linalg.norm((offsets - corner) * channel.spacing, axis=1).mean()
    if not same_size or left > np.clip(STILL_MM, *np.multiply(STILL_VOXELS, image.spacing.min())):
        return motion
    whole = channel.affine @ from_matvec(turn, corner) @ np.linalg.inv(image.affine)
    return motion._replace(matrix=whole)
