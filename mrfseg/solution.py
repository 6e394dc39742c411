"""What every solver returns."""

from collections.abc import Callable
from dataclasses import dataclass

from mrfseg.arrays import Floats, Labels

Progress = Callable[[int], None]  # called after each sweep, with its number


@dataclass(frozen=True)
class Solution:
    """A labelling, its energy in nats, and how it was reached."""

    labels: Labels  # (sites,): columns of the model's costs
    parts: dict[str, float]  # the energy's terms: "data", "prior" and the prior's own parts
    trace: list[float]  # the energy at the start and after each sweep
    solver: str
    stop_reason: str  # "converged", "sweep limit", or "optimal" when the energy meets the bound
    seconds: float  # without compiling or loading kernels
    lower_bound: float | None = None
    posteriors: Floats | None = None  # (sites, labels), from mean field

    @property
    def energy(self) -> float:
        """Return the total energy."""
        return self.parts["data"] + self.parts["prior"]
