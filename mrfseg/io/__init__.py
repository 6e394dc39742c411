"""Files in, bytes out. Each name loads its libraries when it is first used."""

from typing import TYPE_CHECKING

from mrfseg.io.names import stem
from mrfseg.lazy import lazy_exports

if TYPE_CHECKING:
    from mrfseg.io.reading import read
    from mrfseg.io.writing import encode

__all__ = ["encode", "read", "stem"]
__getattr__ = lazy_exports({"read": "mrfseg.io.reading:read", "encode": "mrfseg.io.writing:encode"})
