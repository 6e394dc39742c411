"""An awkward name, and records of scans that were never segmented."""

from mrfseg.report.group import Standing, tabulate
from mrfseg.report.methods import Methods
from mrfseg.report.review import group_page

NAME = "<script>alert(1)<b>\"a' #?%41&amp;"


def subject(name, ml=(200, 700, 500), flags=(), **more):
    classes = [
        {"name": tissue, "voxels": 1000 * size, "volume_ml": size, "fraction_ml": size + 1}
        for tissue, size in zip(("CSF", "GM", "WM"), ml, strict=True)
    ]
    doubts = [{"code": code, "message": "Look."} for code in flags]
    return Standing(name, "ok", "", {"classes": classes, "flags": doubts, **more}, f"{name}.html")


def page_of(standings):
    return group_page(tabulate(standings), Methods(["By hand."], []))
