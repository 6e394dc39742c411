"""Brain MRI segmentation by minimising Markov random field energies."""

import sys
from types import ModuleType

from mrfseg.lazy import lazy_exports

__version__ = "0.1.0"

_EXPORTS = {
    "segment": "mrfseg.api:segment",
    "evaluate": "mrfseg.api:evaluate",
    "phantom": "mrfseg.phantom:make_phantom",
    "read": "mrfseg.io.reading:read",
    "solve": "mrfseg.solvers.problem:solve",
    "grid_model": "mrfseg.models.graphs:grid_model",
    "graph_model": "mrfseg.models.graphs:graph_model",
    "potts": "mrfseg.models.pairwise:potts",
    "grid_lattice": "mrfseg.lattice:lattice",
    "MrfsegError": "mrfseg.errors:MrfsegError",
    "InputError": "mrfseg.errors:InputError",
    "UsageError": "mrfseg.errors:UsageError",
}
__all__ = list(_EXPORTS)
__getattr__ = lazy_exports(_EXPORTS)


class _Package(ModuleType):
    def __setattr__(self, name: str, value: object) -> None:
        """Keep the function `phantom` when Python binds the module of that name."""
        if not (name in _EXPORTS and isinstance(value, ModuleType)):
            super().__setattr__(name, value)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *_EXPORTS]


sys.modules[__name__].__class__ = _Package
