"""What the totals and the measures of quality are called, and what they mean."""

from typing import NamedTuple


class Term(NamedTuple):
    """A figure's name for people, its meaning and its unit."""

    title: str
    meaning: str
    unit: str | None = None


TOTALS = {
    "intracranial": Term(
        "Intracranial", "Brain and CSF inside the skull; unknown if a scan is stripped or cut off"
    ),
    "brain": Term("Brain", "All GM and WM, with the cerebellum and brainstem"),
    "left_hemisphere": Term("Left hemisphere", "GM and WM of the left half of the cerebrum"),
    "right_hemisphere": Term("Right hemisphere", "GM and WM of the right half of the cerebrum"),
    "cerebellum": Term("Cerebellum", "GM and WM of the cerebellum"),
    "ventricles": Term("Ventricles", "All ventricles, with the choroid plexus"),
}
QUALITY = {
    "snr": Term("SNR", "Signal to noise: the median of deep WM over its deviation"),
    "cnr": Term("CNR", "Contrast to noise: GM's distance from WM over their joint deviation"),
    "fwhm_mm": Term("FWHM", "Smoothness inside the brain; higher is more blurred", "mm"),
    "bias_range": Term("Bias range", "The bias field's 99th percentile over its 1st, in the brain"),
    "ghosting": Term("Ghosting", "Signal in the air beyond its noise, as a share of WM's"),
    "atlas_fit": Term("Atlas fit", "What the atlas tells of a voxel's intensity", "nat"),
    "coverage": Term("Coverage", "The share of the skull's cavity that is in view"),
    "missing": Term("Missing", "The share of the atlas's brain that is blank, masked or unseen"),
    "asymmetry": Term("Asymmetry", "The left hemisphere less the right, over their mean"),
}
HEADLINE = ("snr", "cnr", "atlas_fit")  # the measures that a brief report gives; higher is better
