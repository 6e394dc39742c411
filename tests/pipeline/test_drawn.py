"""ROIs as people draw them: named in the file, in any spelling, and never bound wrongly."""

from itertools import permutations

import numpy as np
import pytest
import SimpleITK as sitk

import mrfseg
from mrfseg import InputError, UsageError
from mrfseg.anatomy.labels import TISSUES, spelling
from mrfseg.pipeline.conform import Subject
from tests.pipeline.support import cropped


def slicer(path, layers, segments, like, box=np.s_[:, :, :]):
    """Save layers as 3D Slicer does. A segment is a name, then its layer and value if given."""
    data = np.stack([layer[box].T for layer in layers], axis=-1).astype(np.uint8)
    image = sitk.GetImageFromArray(data if len(layers) > 1 else data[..., 0], len(layers) > 1)
    corner = like.affine @ [*(each.start or 0 for each in box), 1]
    image.SetSpacing(like.spacing.tolist())
    image.SetDirection([-1, 0, 0, 0, -1, 0, 0, 0, 1])
    image.SetOrigin((corner[:3] * [-1, -1, 1]).tolist())
    for index, fields in enumerate(segments):
        for key, value in zip(("Name", "Layer", "LabelValue"), fields, strict=False):
            image.SetMetaData(f"Segment{index}_{key}", str(value))
    sitk.WriteImage(image, path / "a.seg.nrrd", True)
    return path / "a.seg.nrrd"


@pytest.mark.parametrize(
    ("name", "spellings"),
    [
        ("GM", ["gm", "grey matter", "Gray_Matter", "GreyMatter", "gray", "GM-roi"]),
        ("WM", ["white matter", "White-Matter", "cerebral white matter", "wm_mask"]),
        ("CSF", ["csf", "cerebrospinal fluid", "Cerebro-spinal Fluid", "C.S.F."]),
    ],
)
def test_spellings(name, spellings):
    assert {spelling(each) for each in spellings} == {name}


@pytest.mark.parametrize("name", ["white matter lesion", "deep GM", "fluid", "Segment_1"])
def test_other_names_stay(name):
    assert spelling(name) == name


def test_two_spellings_of_one_tissue(brain, plain):
    with pytest.raises(UsageError, match="named twice"):
        plain(brain.image, roi={"GM": brain.rois, "grey matter": brain.rois})


@pytest.mark.parametrize(
    "way",
    ["another order", "cropped", "layers", "old layers", "twice", "unnamed", "unnamed layers"],
)
def test_segments_of_3d_slicer(brain, plain, clean, tmp_path, way):
    rois = brain.rois.data
    csf, gm, wm = (rois == label for label in (1, 2, 3))
    left = np.arange(len(rois))[:, None, None] < 22
    names = [("white matter", 0, 1), ("Gray Matter", 0, 2), ("CSF", 0, 3), ("Segment_4", 0, 4)]
    layers, segments = {
        "layers": ([wm + 5 * csf, gm], [("GM", 1, 1), ("CSF", 0, 5), ("WM", 0, 1)]),
        "old layers": ([wm, csf, gm], [("WM",), ("CSF",), ("GM",)]),
        "twice": ([rois + (wm & left)], [("CSF", 0, 1), ("GM", 0, 2), ("WM", 0, 3), ("wm", 0, 4)]),
        "unnamed": ([rois], [(f"Segment_{n}", 0, n) for n in (1, 2, 3)]),
        "unnamed layers": ([csf, gm, wm], [(f"Segment_{n + 9}", n, 1) for n in range(3)]),
    }.get(way, ([(4 - rois) % 4], names))
    box = tuple(slice(each.min(), each.max() + 1) for each in rois.nonzero())
    path = slicer(tmp_path, layers, segments, brain.image, *[box] * (way == "cropped"))
    result = plain(brain.image, roi=path)
    assert result.table == TISSUES
    np.testing.assert_array_equal(result.labels.data, clean)


def test_a_segmentation_in_other_roles(brain, plain, clean, tmp_path):
    segments = [("WM", 0, 1), ("GM", 0, 2), ("CSF", 0, 3)]
    path = slicer(tmp_path, [(4 - clean) % 4], segments, brain.image)
    assert plain(brain.image, mask=path, truth=path).scores.error_rate == 0
    assert mrfseg.evaluate(clean, path).error_rate == mrfseg.evaluate(path, clean).error_rate == 0
    each = plain(brain.image, roi=dict.fromkeys(["csf", "gm", "wm"], path)).labels.data
    np.testing.assert_array_equal(each, plain(brain.image, roi=clean).labels.data)


def test_segments_that_overlap_or_are_empty(brain, plain, tmp_path):
    rois, names = brain.rois.data, [("CSF", 0, 1), ("GM", 0, 2), ("WM", 1, 1)]
    for layer, cause in [(rois > 1, "WM overlaps that of GM"), (rois > 3, "WM has 0 voxels")]:
        with pytest.raises(InputError, match=cause):
            plain(brain.image, roi=slicer(tmp_path, [rois % 3, layer], names, brain.image))


def patches(phantom):
    """Return three patches of each tissue's purest voxels, from one slice."""
    rois, z = np.zeros_like(phantom.rois.data), phantom.rois.grid[2] // 2 + 4
    for label in (1, 2, 3):
        places = np.argwhere(phantom.rois.data[:, :, z] == label)
        rois[*places[:: max(len(places) // 27, 1)].T, z] = label
    return phantom.rois.holding(rois)


@pytest.mark.parametrize("scalp", [False, True])
@pytest.mark.parametrize("contrast", ["t1", "t2", "pd", "flair"])
def test_painting_in_another_order(contrast, scalp):
    head = mrfseg.phantom((60, 70, 60), contrast=contrast, scalp=scalp, bias=0.1)
    rois = patches(head)
    assert not cropped(Subject(head.image, roi=rois)).flags
    wrong = list(permutations((1, 2, 3)))[1:] if contrast == "t1" else [(1, 3, 2), (3, 1, 2)]
    for order in wrong:
        painted = rois.holding(np.uint8([0, *order])[rois.data])
        with pytest.raises(InputError, match="from dark to bright, the ROIs are"):
            cropped(Subject(head.image, roi=painted))


def test_the_error_names_the_order_and_names_overrule_it(brain, plain):
    swapped = np.uint8([0, 1, 3, 2])[brain.rois.data]
    with pytest.raises(InputError, match=r"CSF \(\d.*\), WM \(\d.*\), GM \(\d.*\), but.*brighter"):
        plain(brain.image, roi=swapped)
    with pytest.raises(InputError, match=r"are GM .*, CSF .*, WM .*suits no MRI contrast"):
        plain(brain.image, roi=np.uint8([0, 2, 1, 3])[brain.rois.data])
    result = plain(brain.image, roi={name: swapped == n for n, name in TISSUES.names.items()})
    assert "roi-order" in [flag.code for flag in result.flags]


def test_csf_and_gm_swapped_in_a_t2_are_no_pd():
    head = mrfseg.phantom((44, 56, 40), contrast="t2")
    with pytest.raises(InputError, match="suits no MRI contrast"):
        mrfseg.segment(head.image, roi=np.uint8([0, 2, 1, 3])[head.rois.data])


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("contrast", ["t1", "t2", "pd"])
def test_patches_on_brainweb(data, contrast, masked):
    image = mrfseg.read(data / f"brainweb/{contrast}_icbm_normal_1mm_pn3_rf20.rawb.gz")
    rois, mask = (mrfseg.read(data / f"rois/brainweb_{each}.nii.gz") for each in ("rois", "mask"))
    subject = Subject(image, mask if masked else None, rois)
    assert cropped(subject).table == TISSUES
    swapped = rois.holding(np.uint8([0, 1, 3, 2])[rois.data.astype(int)])
    with pytest.raises(InputError, match="from dark to bright"):
        cropped(Subject(image, subject.mask, swapped))


@pytest.mark.parametrize(("value", "size", "stray"), [(7, 3, 1), (4, 3, 1), (7, 20, 1), (4, 20, 0)])
def test_a_stray_value(brain, value, size, stray):
    rois = brain.rois.data.copy()
    rois[*np.argwhere((brain.truth.data == 2) & (rois == 0))[:size].T] = value
    subject = Subject(brain.image, roi=brain.rois.holding(rois))
    if stray:
        with pytest.raises(InputError, match=f"value {value} in only {size} .*--classes 4"):
            cropped(subject)
    assert cropped(subject, classes=4 if stray else None).table.numbers[-1] == value
