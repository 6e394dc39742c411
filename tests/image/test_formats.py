"""Every format gives the voxels and the geometry that another reader or writer means."""

import bz2
import gzip
import shutil

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk

from mrfseg.errors import InputError
from mrfseg.image import space
from mrfseg.image.names import stem
from mrfseg.image.reading import read

VOXELS = np.random.default_rng(0).integers(1, 4000, (7, 8, 9)).astype(np.int16)
AFFINE = nib.affines.from_matvec(
    nib.eulerangles.euler2mat(0.3, -0.2, 0.1) * [-1, 1.5, 2.5], [10, -20, 30]
)


def itk_affine(image):
    """Return the RAS affine of a SimpleITK image from the places that it gives its voxels."""
    origin, *steps = (
        np.multiply(image.TransformIndexToPhysicalPoint(index), [-1, -1, 1])
        for index in [(0, 0, 0), (1, 0, 0), (0, 1, 0), (0, 0, 1)]
    )
    return nib.affines.from_matvec((steps - origin).T, origin)


@pytest.fixture
def nifti(tmp_path):
    nib.Nifti1Image(VOXELS, AFFINE).to_filename(tmp_path / "scan.nii.gz")
    return tmp_path / "scan.nii.gz"


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("a.nii", nib.Nifti1Image),
        ("a.nii.gz", nib.Nifti2Image),
        ("a.nii.bz2", nib.Nifti1Image),
        ("a.hdr", nib.Nifti1Pair),
        ("a.img.gz", nib.Nifti1Pair),
        ("a.mgz", nib.MGHImage),
        ("a.mgh", nib.MGHImage),
        ("a.img", nib.Spm99AnalyzeImage),
    ],
)
def test_what_nibabel_writes(tmp_path, name, kind):
    kind(VOXELS, AFFINE).to_filename(tmp_path / name)
    volume = read(tmp_path / name)
    assert volume.data.dtype == np.int16
    np.testing.assert_array_equal(volume.data, VOXELS)
    np.testing.assert_allclose(volume.affine, AFFINE, atol=1e-4)


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("name", ["a.nrrd", "a.nhdr", "a.mha", "a b.mhd"])
def test_what_itk_converts_stays_in_place(nifti, name, compressed):
    sitk.WriteImage(sitk.ReadImage(nifti), nifti.with_name(name), compressed)
    volume = read(nifti.with_name(name))
    np.testing.assert_array_equal(volume.data, VOXELS)
    np.testing.assert_allclose(volume.affine, AFFINE, atol=1e-4)


def test_names_need_not_match_case_or_compression(nifti):
    packed = nifti.read_bytes()
    for name, content in [
        ("SCAN.NII.GZ", packed),
        ("packed.nii", packed),
        ("unpacked.nii.gz", gzip.decompress(packed)),
    ]:
        nifti.with_name(name).write_bytes(content)
        np.testing.assert_array_equal(read(nifti.with_name(name)).data, VOXELS)


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("a b/scan_0.6.nii.gz", "scan_0.6"),
        ("SCAN.NII.GZ", "SCAN"),
        ("phantom_1.0mm_normal_crisp.rawb.bz2", "phantom_1.0mm_normal_crisp"),
        ("scan.nii.png", "scan.nii"),
        ("dicom/1.2.840/", "1.2.840"),
    ],
)
def test_only_known_extensions_leave_the_stem(path, name):
    assert stem(path) == name


def test_scaling_and_byte_order_are_applied(tmp_path):
    image = nib.Nifti1Image(VOXELS, AFFINE, nib.Nifti1Header(endianness=">"), dtype=">i2")
    image.header.set_slope_inter(0.5, -3)
    image.to_filename(tmp_path / "a.nii")
    assert nib.load(tmp_path / "a.nii").header.endianness == ">"
    data = read(tmp_path / "a.nii").data
    assert data.dtype == np.float32
    np.testing.assert_array_equal(data, VOXELS * 0.5 - 3)


def test_a_zero_background_survives_scaled_storage(tmp_path):
    values = np.where(VOXELS > 2000, VOXELS * 0.37 - 751.3, 0)
    nib.Nifti1Image(values, AFFINE, dtype=np.int16).to_filename(tmp_path / "a.nii")
    assert nib.load(tmp_path / "a.nii").get_fdata().all()
    np.testing.assert_array_equal(read(tmp_path / "a.nii").data != 0, values != 0)


@pytest.mark.parametrize(("unit", "per_mm"), [("meter", 1e-3), ("micron", 1e3), ("unknown", 1)])
def test_lengths_come_in_millimetres(tmp_path, unit, per_mm):
    image = nib.Nifti1Image(VOXELS, np.diag([per_mm] * 3 + [1]) @ AFFINE)
    image.header.set_xyzt_units(unit, "sec")
    image.to_filename(tmp_path / "a.nii")
    volume = read(tmp_path / "a.nii")
    np.testing.assert_allclose(volume.affine, AFFINE, atol=1e-4)
    assert volume.voxel_ml == pytest.approx(1.5 * 2.5 / 1000)


@pytest.mark.parametrize("shape", [(7, 8, 9, 1), (7, 8, 9, 1, 1), (7, 8, 1), (7, 1, 9), (7, 8)])
def test_spare_axes(tmp_path, shape):
    image = nib.Nifti1Image(np.resize(VOXELS, shape), AFFINE)
    image.header["pixdim"][4:] = 0
    image.to_filename(tmp_path / "a.nii")
    volume = read(tmp_path / "a.nii")
    assert volume.data.shape == (*shape, 1)[:3]
    np.testing.assert_array_equal(volume.to_array(), np.resize(VOXELS, shape))


def test_a_slice_without_thickness_gets_one(tmp_path):
    image = nib.Nifti1Image(VOXELS[:, :, :1], None)
    image.header.set_sform(np.diag([2, 2, 0, 1]), 1)
    image.to_filename(tmp_path / "a.nii")
    assert list(read(tmp_path / "a.nii").spacing) == [2, 2, 1]


@pytest.mark.parametrize(
    ("name", "shape", "step", "first"),
    [
        ("t1_icbm_normal_1mm_pn3_rf20.rawb", (181, 217, 181), (1, 1, 1), (-90, -126, -72)),
        ("t2_ai_msles2_3mm_pn3_rf0.rawb.gz", (181, 217, 60), (1, 1, 3), (-90, -126, -72)),
        ("renamed.rawb.bz2", (181, 217, 20), (1, 1, 9), (-90, -126, -72)),
        ("subject04_t1w_p4.rawb", (256, 256, 181), (1, 1, 1), (-127.75, -145.75, -72.25)),
        ("subject04_crisp_v.rawb", (362, 434, 362), (0.5,) * 3, (-90.25, -126.25, -72.25)),
    ],
)
def test_brainweb_sets(tmp_path, name, shape, step, first):
    content = bytearray(int(np.prod(shape)))
    content[1 + shape[0] * (2 + shape[1] * 3)] = 7
    pack = {"gz": gzip.compress, "bz2": bz2.compress}.get(name.split(".")[-1], bytes)
    (tmp_path / name).write_bytes(pack(content))
    volume = read(tmp_path / name)
    assert (volume.grid, volume.data[1, 2, 3]) == (shape, 7)
    np.testing.assert_array_equal(volume.affine, nib.affines.from_matvec(np.eye(3) * step, first))


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize(("top", "factor"), [(4095, 1), (11, 16), (9, 1)])
def test_brainweb_shorts(tmp_path, order, top, factor):
    values = np.random.default_rng(0).integers(0, top + 1, (181, 217, 20))
    (tmp_path / "a.raws").write_bytes((values * factor).astype(f"{order}u2").tobytes("F"))
    np.testing.assert_array_equal(read(tmp_path / "a.raws").data, values)


def test_brainweb_cut_at_the_size_of_another_set(tmp_path):
    (tmp_path / "t1_icbm_normal_1mm_pn3_rf20.rawb").write_bytes(bytes(181 * 217 * 60))
    with pytest.raises(InputError, match="not the size"):
        read(tmp_path / "t1_icbm_normal_1mm_pn3_rf20.rawb")


def samples(data, *patterns):
    found = [path for pattern in patterns for path in sorted(data.glob(f"formats/{pattern}"))]
    if not found:
        pytest.skip("no format samples")
    return found


def test_samples_agree_with_nibabel(data):
    for path in samples(data, "analyze/*.hdr*", "*.mgz", "minc/*", "nifti/*"):
        if "4d" in path.name:
            with pytest.raises(InputError, match=r"time series.*extract one"):
                read(path)
            continue
        volume, reference = read(path), nib.load(path)
        np.testing.assert_allclose(volume.to_array(), reference.get_fdata(), rtol=1e-6)
        np.testing.assert_allclose(volume.affine, reference.affine)


def test_samples_agree_with_itk(data):
    for path in samples(data, "itk/*.mh?", "itk/*.n???", "nifti/*", "dicom*"):
        files = sitk.ImageSeriesReader.GetGDCMSeriesFileNames(path) if path.is_dir() else path
        volume, reference = read(path), sitk.ReadImage(files)
        np.testing.assert_array_equal(volume.data, sitk.GetArrayFromImage(reference).T)
        np.testing.assert_allclose(volume.affine, itk_affine(reference), atol=1e-3)


def test_one_minc_scan_stored_four_ways(data, tmp_path):
    first, *others = samples(data, "minc/t1_z*")
    with first.open("rb") as plain, gzip.open(tmp_path / "a.mnc.gz", "wb") as packed:
        shutil.copyfileobj(plain, packed)
    reference = read(tmp_path / "a.mnc.gz")
    for path in others:
        aligned = space.align(read(path), reference)
        np.testing.assert_allclose(aligned.data, reference.data, atol=0.5)


def test_brainweb_raw_lies_on_its_nifti_copy(data):
    raw = read(data / "brainweb/phantom_1.0mm_normal_crisp.rawb.gz")
    copy = read(data / "brainweb_added_noise/phantom_1.0mm_normal_crisp.nii.gz")
    np.testing.assert_array_equal(space.align(raw, copy).data, copy.data)
