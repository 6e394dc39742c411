import io
import re
from dataclasses import replace

import nibabel
import numpy as np
import pytest
from PIL import Image

from mrfseg.anatomy.labels import TISSUES
from mrfseg.image.volume import Volume
from mrfseg.report.pictures import View, thumbnail
from mrfseg.report.subject import page


def stored_as(volume, codes):
    turn = nibabel.orientations.axcodes2ornt(codes)
    image = nibabel.Nifti1Image(volume.data, volume.affine).as_reoriented(turn)
    return Volume(np.asarray(image.dataobj), image.affine)


@pytest.mark.parametrize("codes", ["RAS", "LPI", "ASL", "SLP"])
def test_planes_face_the_way_their_side_labels_say(codes):
    grid, affine = np.indices((20, 30, 10), float), np.diag([1, 1, 5.0, 1])
    labels = stored_as(Volume(np.ones((20, 30, 10), np.uint8), affine), codes)
    view = View.around(labels)
    for direction, ramp in zip("RAS", grid, strict=True):
        cuts = view.cuts(stored_as(Volume(ramp, affine), codes))
        for plane, cut in zip(view.planes, cuts, strict=True):
            _, right, top, _ = plane.sides
            assert (cut[0, -1] > cut[0, 0]) == (right == direction)
            assert (cut[0, 0] > cut[-1, 0]) == (top == direction)
    assert [(plane.name, plane.width, plane.height) for plane in view.planes] == [
        ("axial", 20, 30),
        ("coronal", 20, 50),
        ("sagittal", 30, 50),
    ]


def test_a_slice_has_one_plane_named_by_its_index(run, phantom):
    result, record = run(phantom.image, {"slice": "coronal:24"}, roi=phantom.rois)
    assert re.findall("<figcaption>(.*?)<", page(result, record)) == ["coronal 24"]


def test_a_photograph_keeps_its_rows_and_colours():
    photo = np.random.default_rng(0).integers(0, 255, (6, 9, 1, 3), np.uint8)
    image = Volume(photo, picture=True)
    view = View.around(image.holding(np.ones((6, 9, 1), np.uint8)))
    [plane], [cut] = view.planes, view.cuts(image)
    assert np.array_equal(cut, photo[:, :, 0]) and not plane.sides
    assert (plane.width, plane.height) == (9, 6)


def test_a_fine_grid_is_thinned_and_keeps_its_size():
    view = View.around(Volume(np.ones((600, 20, 30), np.uint8), np.diag([0.3, 1, 1, 1])))
    assert view.planes[2].numbers == range(0, 600, 3) and view.planes[0].width == 180


def test_extreme_voxels_do_not_darken_the_picture(phantom):
    view, data = View.around(phantom.truth), phantom.image.data * 1e-6
    data[20, 24:27, view.planes[0].numbers[view.planes[0].first]] = np.nan, np.inf, 1
    clean, spoilt = (
        view.shading(image, phantom.truth)(view.cuts(image)[0])
        for image in (phantom.image, phantom.image.holding(data))
    )
    assert np.mean(np.abs(spoilt.astype(int) - clean) > 3) < 0.01


def test_the_histogram_puts_each_class_at_its_intensity(run, phantom):
    lesion = np.zeros(phantom.image.grid, np.uint8)
    lesion[10:16, 20:26, 8:12] = 1
    image = stored_as(phantom.image, "SLP")
    html = page(*run(image, roi=phantom.rois, exclude=phantom.image.holding(lesion)))
    areas = dict(re.findall(r'class="area" style="color: (\S+)" d="M(.*?)"', html))
    tops = [
        np.array([point.split(",") for point in areas[colour].split()], float)
        for colour in (label.hex for label in TISSUES)
    ]
    own = np.diff([np.zeros(len(tops[0])), *(top[0, 1] - top[:, 1] for top in tops)], axis=0)
    centres = own @ tops[0][:, 0] / own.sum(axis=1)
    assert np.diff(centres).min() > 70


def test_the_thumbnail_shows_three_tinted_planes(brain):
    strip = np.array(Image.open(io.BytesIO(thumbnail(brain[0]))))
    for third in np.split(strip.astype(int), 3, axis=1):
        assert (np.ptp(third, axis=2) > 20).mean() > 0.2


def test_a_name_that_is_not_utf8_still_gives_a_page(brain):
    result, record = brain
    odd = replace(result, image=replace(result.image, name="caf\udce9.nii"))
    assert b"<h1>caf?.nii</h1>" in page(odd, record).encode()
