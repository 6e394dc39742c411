"""Brain MRI segmentation by minimising Markov random field energies."""

from mrfseg.lazy import lazy_exports

__version__ = "0.1.0"

_EXPORTS = {
    "segment": "mrfseg.api:segment",
    "evaluate": "mrfseg.api:evaluate",
    "phantom": "mrfseg.synthetic:make_phantom",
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


def __dir__() -> list[str]:
    return __all__
