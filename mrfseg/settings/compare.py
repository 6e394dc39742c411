"""The options of a comparison of solvers and models."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

from mrfseg.errors import UsageError
from mrfseg.settings.method import MODELS, SOLVERS, Settings
from mrfseg.settings.option import POSITIVE, Options, option

PAPER_SOLVERS = ("icm", "expansion", "iceps")


def _off(name: str, default: Any = False) -> Any:
    declared = next(each for each in fields(Settings) if each.name == name)
    return field(default=default, metadata=declared.metadata)


@dataclass(frozen=True, kw_only=True)
class PlainSettings(Settings):
    """Settings whose defaults are the ICEPS paper's: one Gaussian per class, and nothing more."""

    atlas: str = _off("atlas", "none")
    denoise: bool = _off("denoise")
    bias: bool = _off("bias")
    partial_volume: bool = _off("partial_volume")
    robust: bool = _off("robust")


@dataclass(frozen=True, kw_only=True)
class Comparing(Options):
    """What is compared."""

    solvers: tuple[str, ...] = option(
        (), f"Any of {', '.join(SOLVERS)}. Default: {','.join(PAPER_SOLVERS)}.", metavar="A,B"
    )
    models: tuple[str, ...] = option(
        (), f"Any of {', '.join(MODELS)}. Default: potts.", metavar="A,B"
    )
    repeats: int = option(5, "Runs of each stochastic solver, from --seed on.", within=POSITIVE)
    from_truth: bool = option(True, "Take class parameters from the truth, or else estimate them.")

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, known in (("solvers", SOLVERS), ("models", MODELS)):
            words = [
                w.strip().lower() for text in getattr(self, name) for w in str(text).split(",")
            ]
            if unknown := [word for word in words if word not in known]:
                raise UsageError(f"{name} must be among {', '.join(known)}, not {unknown[0]!r}")
            object.__setattr__(self, name, tuple(dict.fromkeys(words)))

    def choices(self, settings: Settings) -> dict[str, Sequence[str]]:
        """Return the models and solvers to pair: these, or else those of the settings."""
        usual = PAPER_SOLVERS if settings.solver == "auto" else [settings.solver]
        return {"model": self.models or [settings.model], "solver": self.solvers or usual}

    def variants(self, settings: Settings) -> tuple[dict[str, Settings], list[str]]:
        """Return the settings of each pairing that can work, and why the others cannot."""
        choices = self.choices(settings)
        variants, refused = {}, []
        for model in choices["model"]:
            for solver in choices["solver"]:
                if solver == "split":
                    refused.append("split finds its own classes, and so cannot share their costs")
                    continue
                try:
                    variant = replace(settings, model=model, solver=solver, certify=False)
                    variants[f"{model} {solver}"] = variant
                except UsageError as error:
                    refused.append(str(error))
        if not variants:
            raise UsageError(refused[0])
        return variants, refused
