"""The options of the energy."""

from dataclasses import dataclass

from mrfseg.settings.option import Options, option

MODELS = ("potts", "compound", "label-cost")


@dataclass(frozen=True, kw_only=True)
class ModelSettings(Options):
    """Which energy is minimised."""

    model: str = option("potts", "The energy.", choices=MODELS)
    beta: float | None = option(
        None, "The cost of neighbours that disagree. Default: the model's best.", within=(0, 1e6)
    )
    neighbours: int | None = option(
        None, "4 or 8 on a slice; 6, 18 or 26 in a volume.", choices=(4, 8, 6, 18, 26)
    )
    edge_cost: float | None = option(None, "The cost of an edge site, times beta (compound model).")
    kappa: float | None = option(
        None, "The cost of each voxel that bends an edge (compound model)."
    )
    edge_evidence: float | None = option(None, "Lambda: the weight of gradients (compound model).")
