"""Regions without supervision: the label-cost energy and its search."""

from mrfseg.regions.finding import find_regions, label_classes

__all__ = ["find_regions", "label_classes"]
