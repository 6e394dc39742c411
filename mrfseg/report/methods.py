"""A paragraph for a paper's methods, with its references, from the records of a run."""

import re
from collections.abc import Iterable, Iterator
from pathlib import PurePath
from typing import NamedTuple

from mrfseg import __version__
from mrfseg.report.records import Record
from mrfseg.report.text import counted

REFERENCES = {
    "Ashburner and Friston, 1999": "Ashburner J, Friston KJ (1999). Nonlinear spatial "
    "normalization using basis functions. Human Brain Mapping 7(4):254-266.",
    "Besag, 1986": "Besag J (1986). On the statistical analysis of dirty pictures. Journal of the "
    "Royal Statistical Society B 48(3):259-302.",
    "Billot et al., 2023": "Billot B, Greve DN, Puonti O, et al. (2023). SynthSeg: Segmentation of "
    "brain MRI scans of any contrast and resolution without retraining. Medical Image Analysis "
    "86:102789.",
    "Boykov et al., 2001": "Boykov Y, Veksler O, Zabih R (2001). Fast approximate energy "
    "minimization via graph cuts. IEEE Transactions on Pattern Analysis and Machine Intelligence "
    "23(11):1222-1239.",
    "Buades et al., 2005": "Buades A, Coll B, Morel JM (2005). A non-local algorithm for image "
    "denoising. IEEE Conference on Computer Vision and Pattern Recognition 2:60-65.",
    "Delong et al., 2012": "Delong A, Osokin A, Isack HN, Boykov Y (2012). Fast approximate energy "
    "minimization with label costs. International Journal of Computer Vision 96(1):1-27.",
    "Kolmogorov, 2006": "Kolmogorov V (2006). Convergent tree-reweighted message passing for "
    "energy minimization. IEEE Transactions on Pattern Analysis and Machine Intelligence "
    "28(10):1568-1583.",
    "Mattes et al., 2003": "Mattes D, Haynor DR, Vesselle H, Lewellen TK, Eubank W (2003). PET-CT "
    "image registration in the chest using free-form deformations. IEEE Transactions on Medical "
    "Imaging 22(1):120-128.",
    "Santago and Gage, 1993": "Santago P, Gage HD (1993). Quantification of MR brain images by "
    "mixture density and partial volume modeling. IEEE Transactions on Medical Imaging "
    "12(3):566-574.",
    "Van Leemput et al., 1999": "Van Leemput K, Maes F, Vandermeulen D, Suetens P (1999). "
    "Automated model-based bias field correction of MR images of the brain. IEEE Transactions on "
    "Medical Imaging 18(10):885-896.",
    "Wu and Chung, 2007a": "Wu J, Chung ACS (2007a). A segmentation model using compound Markov "
    "random fields based on a boundary model. IEEE Transactions on Image Processing 16(1):241-252.",
    "Wu and Chung, 2007b": "Wu J, Chung ACS (2007b). Markov random field energy minimization via "
    "iterated cross entropy with partition strategy. IEEE International Conference on Acoustics, "
    "Speech and Signal Processing.",
}
_MODELS = {
    "potts": "a pairwise Markov random field",
    "compound": "a compound Markov random field of labels and boundaries (Wu and Chung, 2007a)",
    "label-cost": "a Markov random field with label costs (Delong et al., 2012)",
}
_SOLVERS = {
    "expansion": "alpha-expansion (Boykov et al., 2001)",
    "swap": "alpha-beta swap (Boykov et al., 2001)",
    "iceps": "iterated cross entropy with partition strategy (Wu and Chung, 2007b)",
    "icm": "iterated conditional modes (Besag, 1986)",
    "trws": "tree-reweighted message passing (Kolmogorov, 2006)",
    "anneal": "simulated annealing",
    "bp": "loopy belief propagation",
    "mean-field": "mean-field iteration",
    "split": "splitting and merging regions",
}
_BETA = "\0"  # stands for the weights until all records are seen; no name can hold it


class Methods(NamedTuple):
    """How some results were made."""

    paragraphs: list[str]  # one for each method
    references: list[str]

    def __str__(self) -> str:
        heading = ["References"] if self.references else []
        return "\n\n".join([*self.paragraphs, *heading, *self.references]) + "\n"


def methods(records: Iterable[Record]) -> Methods:
    """Describe the results. Those that were made in different ways are counted apart."""
    betas: dict[str, list[float | None]] = {}
    for record in records:
        betas.setdefault(" ".join(_sentences(record)), []).append(record["settings"]["beta"])
    paragraphs = [
        f"For {counted(len(used), 'scan')}: " * (len(betas) > 1) + text.replace(_BETA, _range(used))
        for text, used in betas.items()
    ]
    cited = [full for short, full in REFERENCES.items() if any(short in each for each in betas)]
    return Methods(paragraphs, cited)


def _range(betas: list[float | None]) -> str:
    if not (known := [beta for beta in betas if beta is not None]):
        return ""
    low, high = (f"{end(known):.3g}" for end in (min, max))
    return f", beta {low}" + f" to {high}" * (high != low)


def _sentences(record: Record) -> Iterator[str]:
    """Yield what was done. A record of format 1 has no atlas, channels or lesions."""
    settings, inputs, atlas = record["settings"], record["inputs"], record.get("atlas", "none")
    yield f"Images were segmented with mrfseg {record.get('version', __version__)}."
    if channels := record.get("channels"):
        joint = f"Each was analysed jointly with {counted(len(channels), 'further contrast')}"
        moved = any(each["motion_mm"] is not None for each in channels)
        rigid = ", after rigid registration by mutual information (Mattes et al., 2003)"
        yield f"{joint}{rigid * moved}."
    if atlas != "none":
        source = "built from the label maps of SynthSeg (Billot et al., 2023)"
        source = source if atlas == "built-in" else f"({PurePath(atlas).name})"
        yield (
            f"A probabilistic atlas {source} was registered to each scan by an affine map and a "
            "smooth deformation (Ashburner and Friston, 1999)."
        )
    if "mask" in inputs:
        yield "Only voxels within a given mask were labelled."
    if "exclude" in inputs:
        yield "Lesions given by a mask were left out, and counted apart."
    if settings["model"] != "label-cost" or "roi" in inputs:
        yield from _tissue_model(record)
    names = [each["name"] for each in record["classes"]]
    labels = "regions" if re.fullmatch(r"region\d+", names[0]) else _listed(names)
    if structures := record.get("structures"):
        labels = f"one of {len(structures)} structures, and so as {labels},"
    where = f" of slice {settings['slice']}" if settings["slice"] else ""
    yield (
        f"Voxels{where} were labelled as {labels} by minimising the energy of "
        f"{_MODELS[settings['model']]} with {settings['neighbours']} neighbours{_BETA}, using "
        f"{_SOLVERS[record['solver']]}."
    )
    if record.get("lesions"):
        yield "White-matter lesions were one of those structures, and count as WM."
    if settings["certify"]:
        yield f"A lower bound on the energy came from {_SOLVERS['trws']}."
    if any(each["fraction_ml"] is not None for each in record["classes"]):
        yield "Volumes were counted from the labels, and also summed from the tissue fractions."


def _tissue_model(record: Record) -> Iterator[str]:
    settings, inputs = record["settings"], record["inputs"]
    if settings["denoise"]:
        yield "Noise was reduced by non-local means (Buades et al., 2005)."
    fitted = "fitted by expectation maximisation"
    fitted = "fitted to regions drawn on the image" if "roi" in inputs else fitted
    extras = ["partial-volume classes (Santago and Gage, 1993)"] * settings["partial_volume"]
    extras += ["a polynomial bias field (Van Leemput et al., 1999)"] * settings["bias"]
    extras += ["given prior probability maps"] * ("prior" in inputs)
    more = f", with {_listed(extras, 'and')}" if extras else ""
    yield f"Intensities were modelled by Gaussian classes {fitted}{more}."


def _listed(words: list[str], last: str = "or") -> str:
    return f" {last} ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
