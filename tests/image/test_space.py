"""Volumes match by their place in space."""

from itertools import permutations, product

import nibabel as nib
import numpy as np
import pytest

from mrfseg.errors import InputError
from mrfseg.image import space
from mrfseg.image.formats.neuro import from_nibabel
from mrfseg.image.volume import Volume

AFFINE = nib.affines.from_matvec(nib.eulerangles.euler2mat(0.2, 0.1) * [1, 2, 3], [4, -50, 6])
TURNS = [
    np.c_[axes, signs] for axes in permutations(range(3)) for signs in product((1, -1), repeat=3)
]


def counted(shape=(5, 6, 7), affine=AFFINE):
    return Volume(np.arange(1, np.prod(shape) + 1, dtype=np.int32).reshape(shape), affine, "image")


def turned(volume, turns):
    image = nib.Nifti1Image(volume.data, volume.affine).as_reoriented(turns)
    return Volume(np.asarray(image.dataobj), image.affine, "mask")


def moved(volume, millimetres):
    affine = nib.affines.from_matvec(np.eye(3), millimetres) @ volume.affine
    return Volume(volume.data, affine, "mask")


@pytest.mark.parametrize("shape", [(5, 6, 7), (6, 6, 6), (5, 1, 7)])
def test_every_axis_order_is_undone(shape):
    image = counted(shape)
    for turns in TURNS:
        other = turned(image, turns)
        np.testing.assert_array_equal(space.align(other, image).data, image.data)
        np.testing.assert_array_equal(space.align(image, other).data, other.data)
        np.testing.assert_array_equal(space.ras(other), image.data)
        np.testing.assert_allclose(space.ras_spacing(other), [1, 2, 3])


def test_a_slice_is_counted_in_ras_order_and_stays_in_place():
    image = counted()
    for turns, axis in product(TURNS, range(3)):
        thin = space.take_slice(turned(image, turns), (axis, 1))
        np.testing.assert_array_equal(space.ras(thin), image.data.take([1], axis))
        index = nib.affines.apply_affine(np.linalg.inv(AFFINE), thin.affine[:3, 3])
        assert thin.data[0, 0, 0] == image.data[tuple(np.rint(index).astype(int))]
        np.testing.assert_array_equal(space.crop_or_pad(image, thin).data, thin.data)


def test_a_slice_beyond_the_image():
    with pytest.raises(InputError, match="choose from 0 to 6"):
        space.take_slice(counted(), (2, 7))


def test_rounding_in_a_header_is_accepted_and_a_real_offset_is_not():
    image = counted()
    np.testing.assert_array_equal(space.align(moved(image, [1e-5, 0, 0]), image).data, image.data)
    for offset in (10, 0.1):
        with pytest.raises(InputError, match=f"mask lies up to {offset} mm away from image"):
            space.align(moved(image, [0, offset, 0]), image)


def test_another_voxel_size_or_shape_is_refused():
    with pytest.raises(InputError, match="not on the grid"):
        space.align(counted(affine=AFFINE @ np.diag([1, 1, 1.01, 1])), counted())
    for affine in (AFFINE, None):
        with pytest.raises(InputError, match=r"6 x 5 x 7 voxels.*5 x 6 x 7"):
            space.align(counted((6, 5, 7), affine), counted())


def test_a_file_without_geometry_matches_by_shape():
    image = counted()
    for bare in (Volume(image.data), from_nibabel(nib.Nifti1Image(image.data, None), "mask")):
        np.testing.assert_array_equal(space.align(bare, image).data, image.data)
        np.testing.assert_array_equal(space.align(image, bare).data, image.data)


def test_a_mask_may_follow_either_form_of_the_image():
    mask = counted()
    image = nib.Nifti1Image(mask.data, moved(mask, [20, 0, 0]).affine)
    image.header.set_qform(AFFINE, 1)
    np.testing.assert_array_equal(space.align(mask, from_nibabel(image, "image")).data, mask.data)


def test_resampling_takes_the_nearest_voxel():
    fine = counted((12, 10, 14), np.diag([0.5, 0.5, 0.5, 1]))
    coarse = counted((7, 6, 5), nib.affines.from_matvec(np.diag([1.1, 1, 2]), [-0.6, 0.1, 0.2]))
    expected = np.zeros(coarse.grid, int)
    for index in np.ndindex(coarse.grid):
        nearest = np.rint(nib.affines.apply_affine(coarse.affine, index) / 0.5).astype(int)
        if (nearest >= 0).all() and (nearest < fine.grid).all():
            expected[index] = fine.data[tuple(nearest)]
    np.testing.assert_array_equal(space.resample(fine, coarse).data, expected)


def test_ties_in_resampling_do_not_depend_on_storage():
    fine = counted((8, 8, 8), np.diag([0.5, 0.5, 0.5, 1]))
    coarse = counted((4, 4, 4), nib.affines.from_matvec(np.eye(3), [0.25] * 3))
    for turns in TURNS:
        result = space.resample(turned(fine, turns), coarse)
        np.testing.assert_array_equal(result.data, fine.data[1::2, 1::2, 1::2])
