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
    beta=160, elastic=10, label_cost=0.003, blur=1.5, edge=0.4, width=7, discount=0, patches=2000
)
SIDE = 400
GREY = 0.4  # of those boundary weights: one channel says less, and would be smoothed away
IN_SCANS = RegionScale(
    beta=1.5, elastic=0.3, label_cost=0.05, blur=0.7, edge=1, width=5, discount=0, patches=4000
)
FLAT = RegionScale(
    beta=2, elastic=1.2, label_cost=0.003, blur=1, edge=1, width=5, discount=0.98, patches=2000
)
LARGEST_PATCH = 1024  # voxels on average, among flat regions
LAYERED = 1000  # patches of a volume's tissues, which layers then multiply; more only cost time
LEAST_LABEL_COST = 20.0  # nats: what a model could gain by fitting a small image's noise


def scale_of(scan: Scan, settings: Settings) -> RegionScale:
    """Return the scale for the voxels to label."""
    sites, count = scan.sites, int(np.count_nonzero(scan.sites))
    if settings.regions == "flat":
        share = 1 / 4 if _dimensions(sites) == 3 else 1  # a small object is less of a volume
        patches = max(FLAT.patches, count // LARGEST_PATCH)
        return FLAT._replace(label_cost=share * FLAT.label_cost, patches=patches)
    if settings.regions != "objects":
        return IN_SCANS._replace(patches=LAYERED) if _dimensions(sites) == 3 else IN_SCANS
    zoom = count ** (1 / _dimensions(sites)) / SIDE
    weight = zoom * (GREY if len(scan.values) == 1 else 1)
    return OBJECTS._replace(
        beta=max(OBJECTS.beta * weight, IN_SCANS.beta),
        elastic=max(OBJECTS.elastic * weight, IN_SCANS.elastic),
        blur=max(OBJECTS.blur * zoom, 1),
    )


def with_defaults(scan: Scan, settings: Settings) -> Settings:
    """Return the settings with every weight filled in."""
    sites, scale = scan.sites, scale_of(scan, settings)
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
