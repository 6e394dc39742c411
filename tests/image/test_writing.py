"""Outputs lie exactly where their inputs do."""

import gzip
from io import BytesIO

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image

from mrfseg.image import space
from mrfseg.image.reading import read
from mrfseg.image.volume import Volume
from mrfseg.image.writing import encode

LABELS = np.random.default_rng(0).integers(0, 4, (7, 8, 9)).astype(np.uint8)
QFORM = nib.affines.from_matvec(nib.eulerangles.euler2mat(0.2, 0.1) * [-5, 6, 7], [4, 5, 6])
SFORM = np.array([[-5, 0.02, 0, 40], [0, 6, 0.03, -50], [0, 0, 7, 60], [0, 0, 0, 1]])


def stored(tmp_path, codes=(1, 4), shape=LABELS.shape, kind=nib.Nifti1Image):
    image = kind(np.resize(LABELS, shape) * 0.37, None, dtype=np.int16)
    image.header.set_qform(QFORM, codes[0])
    image.header.set_sform(SFORM, codes[1])
    image.header.set_xyzt_units("micron", "msec")
    image.header["descrip"] = b"a patient's name"
    image.to_filename(tmp_path / "in.nii")
    return read(tmp_path / "in.nii"), nib.load(tmp_path / "in.nii")


def written(tmp_path, volume, **options):
    (tmp_path / "out.nii.gz").write_bytes(encode(volume, **options))
    return nib.load(tmp_path / "out.nii.gz")


@pytest.mark.parametrize("kind", [nib.Nifti1Image, nib.Nifti2Image])
@pytest.mark.parametrize("codes", [(1, 4), (2, 0), (0, 3), (0, 0)])
@pytest.mark.parametrize("shape", [(7, 8, 9), (7, 8, 9, 1), (7, 8, 1), (7, 1, 9), (7, 8)])
def test_labels_keep_both_forms_their_codes_and_the_units(tmp_path, kind, codes, shape):
    volume, source = stored(tmp_path, codes, shape, kind)
    labels = written(tmp_path, volume.holding(np.resize(LABELS, volume.grid)), labels=True)
    assert (labels.shape, labels.get_data_dtype()) == (shape[:3], np.uint8)
    assert (labels.dataobj.slope, labels.dataobj.inter) == (1, 0)
    assert (labels.header["intent_code"], labels.header["descrip"]) == (1002, b"")
    for field in ("qform_code", "sform_code", "xyzt_units"):
        assert labels.header[field] == source.header[field]
    np.testing.assert_array_equal(labels.get_qform(), source.get_qform())
    np.testing.assert_array_equal(labels.get_sform(), source.get_sform())
    np.testing.assert_array_equal(labels.dataobj, np.resize(LABELS, shape[:3]))


@pytest.mark.parametrize(("plane", "index"), [((0, 2), (4, 0, 0)), ((2, 5), (0, 0, 5))])
def test_a_slice_keeps_its_place_in_both_forms(tmp_path, plane, index):
    volume, source = stored(tmp_path)
    thin = written(tmp_path, space.take_slice(volume.holding(LABELS), plane), labels=True)
    np.testing.assert_array_equal(np.squeeze(thin.dataobj), LABELS.take(max(index), plane[0]))
    shift = nib.affines.from_matvec(np.eye(3), index)
    np.testing.assert_allclose(thin.get_qform(), source.get_qform() @ shift, atol=1e-5)
    np.testing.assert_allclose(thin.get_sform(), source.get_sform() @ shift, atol=1e-5)
    assert (thin.header["qform_code"], thin.header["sform_code"]) == (1, 4)


def test_itk_finds_the_output_of_an_nrrd_in_the_same_place(tmp_path):
    source = sitk.GetImageFromArray(LABELS)
    source.SetSpacing((1, 2, 3))
    source.SetOrigin((4, 5, 6))
    source.SetDirection(nib.eulerangles.euler2mat(0.5, 0.2).ravel())
    sitk.WriteImage(source, tmp_path / "in.nrrd")
    written(tmp_path, read(tmp_path / "in.nrrd"), labels=True)
    assert sitk.GetArrayFromImage(sitk.ReadImage(tmp_path / "out.nii.gz") == source).all()


def test_no_place_is_invented(tmp_path):
    header = written(tmp_path, Volume(LABELS)).header
    assert header["qform_code"] == header["sform_code"] == 0


@pytest.mark.parametrize("labels", [False, True])
def test_bytes_hold_no_time_and_do_not_depend_on_memory_order(labels):
    data = LABELS if labels else LABELS / np.float32(3)
    content = encode(Volume(data, SFORM), labels=labels)
    assert content[4:8] == bytes(4)
    assert content == encode(Volume(np.asfortranarray(data), SFORM), labels=labels)
    image = nib.Nifti1Image.from_bytes(gzip.decompress(content))
    np.testing.assert_array_equal(image.dataobj, data, strict=True)


@pytest.mark.parametrize("palette", [None, [(0, 0, 0), (255, 0, 0), (0, 255, 0), (0, 0, 255)]])
def test_the_pixels_of_a_png_are_the_labels(palette):
    content = encode(Volume(LABELS[:, :, :1], picture=True), ".png", True, palette)
    image = Image.open(BytesIO(content))
    np.testing.assert_array_equal(image, LABELS[:, :, 0])
    if palette:
        np.testing.assert_array_equal(image.convert("RGB"), np.array(palette)[LABELS[:, :, 0]])
