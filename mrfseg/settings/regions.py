"""The options of the label-cost model."""

from dataclasses import dataclass

from mrfseg.settings.option import Options, option


@dataclass(frozen=True, kw_only=True)
class RegionSettings(Options):
    """The weights that the label-cost energy has besides beta."""

    regions: str = option(
        "auto",
        "What the label-cost model's default weights look for. auto judges from the image.",
        choices=("auto", "objects", "tissues", "flat"),
    )
    elastic: float | None = option(
        None, "The cost of a voxel's length of boundary (label-cost model).", within=(0, 1e6)
    )
    label_cost: float | None = option(
        None, "The cost of each region, in nats (label-cost model).", within=(0, 1e12)
    )
