"""Default weights, for objects in a picture, tissues in a scan, and flat regions under noise."""

from dataclasses import replace
from typing import NamedTuple

from mrfseg.arrays import Bools
from mrfseg.settings import Settings


class Scale(NamedTuple):
    """What suits one kind of region. Differences in value are on the scale of `features`."""

    beta: float
    elastic: float
    label_cost: float  # for each site
    blur: float  # in voxels, before contrast is measured
    edge: float  # the contrast that halves beta
    width: float  # the least difference in value that a model heeds
    patches: int  # at most so many for the search


# For a picture of SIDE x SIDE. Boundaries grow with the side and data costs with its square.
OBJECTS = Scale(beta=120, elastic=10, label_cost=0.003, blur=1.5, edge=0.4, width=7, patches=2000)
SIDE = 400
TISSUES = Scale(beta=1.5, elastic=0.3, label_cost=0.015, blur=0.7, edge=1, width=5, patches=4000)
FLAT = Scale(beta=3, elastic=1.5, label_cost=0.003, blur=1, edge=1, width=2, patches=2000)
LARGEST_TISSUE_PATCH = 128  # voxels, on average
LEAST_LABEL_COST = 30.0  # nats: what a model could gain by fitting a small image's noise


def scale_of(sites: Bools, settings: Settings) -> Scale:
    """Return the scale for the voxels to label."""
    count = int(sites.sum())
    if settings.regions == "flat":
        return FLAT
    if settings.regions != "objects":
        return TISSUES._replace(patches=max(TISSUES.patches, count // LARGEST_TISSUE_PATCH))
    zoom = count ** (1 / _dimensions(sites)) / SIDE
    return OBJECTS._replace(
        beta=max(OBJECTS.beta * zoom, TISSUES.beta),
        elastic=max(OBJECTS.elastic * zoom, TISSUES.elastic),
        blur=max(OBJECTS.blur * zoom, 1),
    )


def with_defaults(sites: Bools, settings: Settings) -> Settings:
    """Return the settings with every weight filled in."""
    scale = scale_of(sites, settings)
    defaults = {
        "beta": round(scale.beta, 1),
        "elastic": round(scale.elastic, 1),
        "label_cost": round(max(scale.label_cost * int(sites.sum()), LEAST_LABEL_COST)),
        "neighbours": 8 if _dimensions(sites) == 2 else 6,
    }
    unset: dict = {name: each for name, each in defaults.items() if getattr(settings, name) is None}
    return replace(settings, **unset)


def _dimensions(sites: Bools) -> int:
    return 3 if min(sites.shape) > 1 else 2
