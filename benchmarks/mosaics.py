"""Synthetic images with a known number of regions, and scores for unnamed regions."""

import numpy as np

LAYOUTS = ("cells", "stripes", "discs", "rings")


def mosaic(count, layout, shape, noise, colour, seed=0):
    """Return a uint8 image of `count` flat regions under Gaussian noise, and its true labels."""
    random = np.random.default_rng(seed)
    truth = _LAYOUTS[layout](count, np.indices(shape).T / shape, random).T
    shades = _colours(count, random) if colour else random.permutation(np.linspace(30, 225, count))
    image = shades[truth]
    return np.rint(image + random.normal(0, noise, image.shape)).clip(0, 255).astype("u1"), truth


def covering_and_variation(labels, truth):
    """Return the covering of the truth, and the variation of information in bits."""
    joint = np.zeros((int(labels.max()) + 1, int(truth.max()) + 1))
    np.add.at(joint, (labels, truth), 1 / labels.size)
    ours, theirs = joint.sum(axis=1, keepdims=True), joint.sum(axis=0)
    overlap = joint / np.maximum(ours + theirs - joint, 1e-12)
    both, first, second = (-(p[p > 0] * np.log2(p[p > 0])).sum() for p in (joint, ours, theirs))
    return overlap.max(axis=0) @ theirs, 2 * both - first - second


def _colours(count, random):
    """Draw colours, no two of them closer than 60 levels."""
    while True:
        colours = random.uniform(20, 235, (count, 3))
        if np.linalg.norm(colours[:, None] - colours, axis=2)[np.triu_indices(count, 1)].min() > 60:
            return colours


def _cells(count, places, random):
    """Voronoi cells, none under 2 % of the image."""
    while True:
        seeds = random.random((count, places.shape[-1]))
        truth = np.square(places[..., None, :] - seeds).sum(axis=-1).argmin(axis=-1)
        if np.bincount(truth.ravel(), minlength=count).min() > 0.02 * truth.size:
            return truth


def _stripes(count, places, random):
    """Stripes, one up to four times as wide as another."""
    widths = random.uniform(1, 4, count)
    return np.searchsorted(np.cumsum(widths / widths.sum())[:-1], places[..., 1])


def _discs(count, places, random):
    """Discs of 1 to 7 % of a picture each, on a background."""
    truth = np.zeros(places.shape[:-1], int)
    for label, cell in enumerate(random.permutation(9)[: count - 1], 1):
        centre = np.r_[np.add(divmod(cell, 3), 0.5) / 3, 0.5][: places.shape[-1]]
        truth[np.linalg.norm(places - centre, axis=-1) < random.uniform(0.057, 0.15)] = label
    return truth


def _rings(count, places, random):
    """Nested rings of equal width."""
    return np.minimum(np.linalg.norm(places - 0.5, axis=-1) * 2 * count, count - 1).astype(int)


_LAYOUTS = dict(zip(LAYOUTS, (_cells, _stripes, _discs, _rings), strict=True))
