from ._api import evaluate as evaluate
from ._api import segment as segment
from .anatomy.phantom import phantom as phantom
from .errors import InputError as InputError
from .errors import MrfsegError as MrfsegError
from .errors import UsageError as UsageError
from .image.reading import read as read
from .mrf.graphs import graph_model as graph_model
from .mrf.graphs import grid_model as grid_model
from .mrf.lattice import grid_lattice as grid_lattice
from .mrf.pairwise import potts as potts
from .mrf.solving import solve as solve
from .study.saving import Result as Result

__version__: str
