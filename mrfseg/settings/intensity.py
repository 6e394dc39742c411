"""The options of the stages that turn intensities into class costs."""

from dataclasses import dataclass

from mrfseg.errors import UsageError
from mrfseg.settings.option import Options, option


@dataclass(frozen=True, kw_only=True)
class IntensitySettings(Options):
    """How classes are found and described."""

    contrast: str = option(
        "t1", "The image's contrast, which names the classes.", choices=("t1", "t2", "pd", "flair")
    )
    classes: int | str = option(
        3, "How many classes; auto with the label-cost model.", within=(2, 64), metavar="N|auto"
    )
    denoise: bool = option(True, "Denoise in proportion to the estimated noise.")
    bias: bool = option(True, "Estimate a smooth multiplicative field and remove it.")
    partial_volume: bool = option(True, "Model voxels that mix two classes.")
    robust: bool = option(True, "Keep outliers from moving a class, and bound their costs.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.classes, str) and self.classes != "auto":
            raise UsageError(f"classes must be a whole number or auto, not {self.classes!r}")
