"""From a scan's intensities to the cost of each class at each site."""

from mrfseg.intensity.checks import check_result
from mrfseg.intensity.fit import fit_classes

__all__ = ["check_result", "fit_classes"]
