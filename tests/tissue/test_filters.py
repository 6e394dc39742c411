from itertools import product

import numpy as np
import pytest
from scipy import ndimage

from mrfseg.image.filters import Grid
from mrfseg.tissue import denoising
from mrfseg.tissue.denoising import denoise, estimate_noise
from mrfseg.tissue.scale import sample

SHAPES = [(9, 8, 40), (12, 11, 1), (1, 7, 9)]


def noisy(shape):
    rng = np.random.default_rng(0)
    mask = rng.random(shape) < 0.8
    return (rng.normal(1, 0.1, shape) * mask).astype(np.float32), mask


def smoothed(image, mask, width):
    def blur(array):
        return ndimage.gaussian_filter(array.astype(float), width, mode="constant", radius=2)

    return blur(image) / (blur(mask) + 1e-30)


@pytest.mark.parametrize("shape", SHAPES)
def test_smoothing_is_a_gaussian_mean_over_the_mask(shape):
    image, mask = noisy(shape)
    spacing = np.array([2.0, 2.0, 3.0])
    grid = Grid(mask, spacing)
    result = grid.crop(grid.smooth(grid.pad(image), 0.8))
    assert result[mask] == pytest.approx(smoothed(image, mask, 1.6 / spacing)[mask], rel=1e-5)


@pytest.mark.parametrize("shape", SHAPES)
def test_denoising_matches_its_definition(shape):
    image, mask = noisy(shape)
    grid = Grid(mask, np.ones(3))
    result = grid.crop(denoise(grid, grid.pad(image[None]), np.array([0.12]), np.ones(1)))[0]

    image, mask, result = (np.pad(each.squeeze(), 4) for each in (image, mask, result))
    guide = smoothed(image, mask, denoising.GUIDE[-1]) / (0.12 * denoising.TOLERANCE[-1])
    axes = np.eye(image.ndim, dtype=int)
    patch = np.vstack([axes, -axes, np.zeros((8 - 2 * image.ndim, image.ndim), int)])
    for voxel in np.argwhere(mask)[::23]:
        values, weights = [image[*voxel]], [denoising.OWN]
        for offset in product(range(-3, 4), repeat=image.ndim):
            other, squared = voxel + offset, np.dot(offset, offset)
            if 0 < squared <= 9 and mask[*other]:
                distance = np.mean((guide[*(voxel + patch).T] - guide[*(other + patch).T]) ** 2)
                values.append(image[*other])
                weights.append(
                    (1 + distance / 8) ** -8 * np.exp(-squared / 2 / denoising.SEARCH**2)
                )
        assert result[*voxel] == pytest.approx(np.average(values, weights=weights), rel=1e-4)
    assert not result[~mask].any()


@pytest.mark.parametrize("shape", [(50, 50, 50), (300, 300, 1)])
@pytest.mark.parametrize("deviation", [0, 2, 9])
def test_noise_is_measured_despite_edges_and_outliers(shape, deviation):
    rng = np.random.default_rng(1)
    image = 100 + 50 * np.sign(ndimage.gaussian_filter(rng.normal(size=shape), 3))
    image += rng.normal(0, deviation, shape) + 2000 * (rng.random(shape) < 1e-3)
    assert estimate_noise(image, np.ones(shape, bool)) == pytest.approx(deviation, rel=0.04)


def test_a_hole_in_the_mask_moves_no_other_sample():
    mask = np.ones((30, 40, 50), bool)
    points = sample(mask, 2000)
    mask[*points[:, 0]] = False
    assert points.shape[1] == pytest.approx(2000, rel=0.1)
    assert np.array_equal(sample(mask, 2000), points[:, 1:])
