"""Default weights, for objects in a picture, tissues in a scan, and flat regions under noise."""

from typing import NamedTuple

import numpy as np

from mrfseg._arrays import Bools
from mrfseg.image.scan import Scan
from mrfseg.settings.method import Settings


class RegionScale(NamedTuple):
    """What suits one kind of region. Differences in value are on the scale of `features`."""

    beta: float
    elastic: float
    label_cost: float  # for each site
    blur: float  # in voxels, before contrast is measured
    edge: float  # the contrast that halves beta
    width: float  # the least difference in value that a model heeds
    discount: float  # how far proposals ignore the sites on blurred edges
    patches: int  # at most so many for the search


# For a picture of SIDE x SIDE. Boundaries grow with the side and data costs with its square.
OBJECTS = RegionScale(
    beta=120, elastic=10, label_cost=0.003, blur=1.5, edge=0.4, width=7, discount=0, patches=2000
)
SIDE = 400
IN_SCANS = RegionScale(
    beta=1.5, elastic=0.3, label_cost=0.05, blur=0.7, edge=1, width=5, discount=0, patches=4000
)
FLAT = RegionScale(
    beta=2, elastic=1.2, label_cost=0.003, blur=1, edge=1, width=5, discount=0.98, patches=2000
)
LARGEST_PATCH = 1024  # voxels on average, except among objects
LEAST_LABEL_COST = 20.0  # nats: what a model could gain by fitting a small image's noise


def scale_of(sites: Bools, settings: Settings) -> RegionScale:
    """Return the scale for the voxels to label."""
    count = int(sites.sum())
    if settings.regions != "objects":
        scale = FLAT if settings.regions == "flat" else IN_SCANS
        if scale is FLAT and _dimensions(sites) == 3:  # a small object is a smaller share there
            scale = scale._replace(label_cost=scale.label_cost / 4)
        return scale._replace(patches=max(scale.patches, count // LARGEST_PATCH))
    zoom = count ** (1 / _dimensions(sites)) / SIDE
    return OBJECTS._replace(
        beta=max(OBJECTS.beta * zoom, IN_SCANS.beta),
        elastic=max(OBJECTS.elastic * zoom, IN_SCANS.elastic),
        blur=max(OBJECTS.blur * zoom, 1),
    )


def with_defaults(scan: Scan, settings: Settings) -> Settings:
    """Return the settings with every weight filled in."""
    sites, scale = scan.sites, scale_of(scan.sites, settings)
    values = scan.at_sites(scan.values[0])
    # However much blank background surrounds a scan, its tissues cost the same.
    count = (
        np.count_nonzero(values > values.min()) if settings.regions == "tissues" else len(values)
    )
    return settings.filled(
        beta=round(scale.beta, 1),
        elastic=round(scale.elastic, 1),
        label_cost=round(max(scale.label_cost * int(count), LEAST_LABEL_COST)),
        neighbours=8 if _dimensions(sites) == 2 else 6,
    )


def _dimensions(sites: Bools) -> int:
    return 3 if min(sites.shape) > 1 else 2
