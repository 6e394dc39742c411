"""Every format gives the voxels and the geometry that another reader or writer means."""

import bz2
import gzip
import re
import shutil
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from scipy.io import netcdf_file

from mrfseg.errors import InputError
from mrfseg.image import space
from mrfseg.image.names import parts, stem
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


def patched(path, kind=nib.Nifti1Image, **fields):
    """Write the voxels, and then change fields of the header behind nibabel's back."""
    kind(VOXELS, AFFINE).to_filename(path)
    header = kind.header_class(path.read_bytes()[:348])
    for name, value in fields.items():
        header[name] = value
    path.write_bytes(header.binaryblock + path.read_bytes()[348:])
    return path


@pytest.mark.parametrize(
    ("name", "kind"),
    [("a.nii", nib.Nifti1Image), ("a.hdr", nib.Nifti1Pair), ("a.hdr", nib.Spm2AnalyzeImage)],
)
@pytest.mark.parametrize(
    "fields", [{"dim": [4, 7, 8, 9, 0, 0, 0, 0]}, {"scl_slope": 1, "scl_inter": np.nan}]
)
def test_header_fields_that_other_readers_pass_over(tmp_path, name, kind, fields):
    volume = read(patched(tmp_path / name, kind, **fields))
    np.testing.assert_array_equal(volume.data, VOXELS)
    np.testing.assert_allclose(volume.affine, AFFINE, atol=1e-4)


def test_a_quaternion_that_is_no_rotation_yields_to_the_sform(tmp_path, nifti):
    volume = read(patched(tmp_path / "a.nii", qform_code=1, quatern_b=0.8, quatern_c=0.8))
    np.testing.assert_array_equal(space.align(read(nifti), volume).data, VOXELS)
    written = space.take_slice(volume, (2, 0)).to_nibabel()
    assert written.header["qform_code"] == 0
    np.testing.assert_allclose(written.affine, AFFINE, atol=1e-4)


def test_mgh_packed_with_gzip(tmp_path):
    (tmp_path / "a.mgh.gz").write_bytes(gzip.compress(nib.MGHImage(VOXELS, AFFINE).to_bytes()))
    volume = read(tmp_path / "a.mgh.gz")
    np.testing.assert_array_equal(volume.data, VOXELS)
    np.testing.assert_allclose(volume.affine, AFFINE, atol=1e-4)


def test_a_zero_background_survives_the_scaling_of_each_minc_slice(tmp_path):
    values = np.where(VOXELS > 2000, VOXELS * np.arange(1.0, 8)[:, None, None], 0)
    values[:, 0, 0] = -40
    values[0, 0, 0] = -values[0].max()  # which puts zero midway between two steps
    low, high = (each(values, axis=(1, 2), keepdims=True) for each in (np.min, np.max))
    with netcdf_file(tmp_path / "a.mnc", "w") as file:
        for name, count in zip(axes := ("zspace", "yspace", "xspace"), VOXELS.shape, strict=True):
            file.createDimension(name, count)
            file.createVariable(name, "i", ()).spacing = b"regular__"
        image = file.createVariable("image", "h", axes)
        image.signtype = b"signed__"
        image[:] = np.rint((values - low) / (high - low) * 65535 - 32768)
        for name, ends in (("image-min", low), ("image-max", high)):
            file.createVariable(name, "d", axes[:1])[:] = ends.ravel()
    assert nib.load(tmp_path / "a.mnc").get_fdata().all()
    data = read(tmp_path / "a.mnc").data
    np.testing.assert_array_equal(data != 0, values != 0)
    np.testing.assert_allclose(data, values, atol=0.3)


def nrrd(path, *lines):
    start = ["NRRD0005", "type: short", "dimension: 3", "sizes: 7 8 9", "endian: little"]
    header = "\n".join([*start, "encoding: raw", *lines, "", ""])
    path.write_bytes(header.encode() + VOXELS.astype("<i2").tobytes("F"))
    return path


@pytest.mark.parametrize(("unit", "size"), [("microns", 2000), ("\u00b5m", 2000), ("cm", 0.2)])
def test_nrrd_units(tmp_path, unit, size):
    units = f'units: "{unit}" "{unit}" "{unit}"'
    directions = f"space directions: ({size},0,0) (0,{size},0) (0,0,{size})"
    origin = f"space origin: ({size},0,0)"
    volume = read(nrrd(tmp_path / "a.nrrd", "space: RAS", directions, origin, f"space {units}"))
    np.testing.assert_allclose(volume.affine, nib.affines.from_matvec(2 * np.eye(3), [2, 0, 0]))
    volume = read(nrrd(tmp_path / "a.nrrd", f"spacings: {size} {size} {size}", units))
    np.testing.assert_allclose(volume.spacing, 2)


def test_a_file_without_a_spacing_has_no_millilitres(tmp_path):
    meta = b"NDims = 3\nDimSize = 7 8 9\nElementType = MET_SHORT\nElementDataFile = LOCAL\n"
    (tmp_path / "a.mha").write_bytes(meta + VOXELS.tobytes("F"))
    for path in (
        tmp_path / "a.mha",
        nrrd(tmp_path / "a.nrrd"),
        nrrd(tmp_path / "b.nrrd", "spacings: nan nan nan"),
        nrrd(tmp_path / "c.nrrd", "spacings: 1 1 1", 'units: "pixel" "pixel" "pixel"'),
        patched(tmp_path / "a.nii", sform_code=0, pixdim=[1, 2, 2, 0, 0, 0, 0, 0]),
        patched(tmp_path / "a.hdr", nib.AnalyzeImage, pixdim=0),
    ):
        volume = read(path)
        assert volume.voxel_ml is None, path
        np.testing.assert_array_equal(volume.data, VOXELS)
    assert read(patched(tmp_path / "a.nii", pixdim=0)).voxel_ml == pytest.approx(0.00375)


@pytest.mark.parametrize(("unit", "size"), [(1, "1000 x 1500 x 2500"), (3, "0.001 x 0.0015")])
def test_millimetres_marked_as_another_unit(tmp_path, unit, size):
    with pytest.raises(InputError, match=f"voxels of {size}.*unit"):
        read(patched(tmp_path / "a.nii", xyzt_units=unit))


@pytest.mark.parametrize("packing", ["", ".gz"])
def test_afni_with_its_scale(tmp_path, packing):
    fields = {
        "DATASET_RANK": ("integer", 2, "3 1"),
        "DATASET_DIMENSIONS": ("integer", 3, "7 8 9"),
        "BRICK_TYPES": ("integer", 1, "1"),
        "BYTEORDER_STRING": ("string", 10, "'LSB_FIRST~"),
        "BRICK_FLOAT_FACS": ("float", 1, "0.5"),
        "DELTA": ("float", 3, "1 2 3"),
        "IJK_TO_DICOM_REAL": ("float", 12, "1 0 0 4 0 2 0 5 0 0 3 6"),
    }
    head, brik = tmp_path / "a+orig.HEAD", tmp_path / f"a+orig.BRIK{packing}"
    head.write_text(
        "\n".join(
            f"type = {kind}-attribute\nname = {name}\ncount = {count}\n{value}\n"
            for name, (kind, count, value) in fields.items()
        )
    )
    brik.write_bytes((gzip.compress if packing else bytes)(VOXELS.astype("<i2").tobytes("F")))
    for path in (head, brik):
        volume = read(path)
        np.testing.assert_array_equal(volume.data, VOXELS / 2)
        np.testing.assert_array_equal(
            volume.affine[:3], [[-1, 0, 0, -4], [0, -2, 0, -5], [0, 0, 3, 6]]
        )
        assert {part for part in parts(path) if part.exists()} == {head, brik}


def test_par_rec(tmp_path):
    sample = Path(nib.__file__).parent / "tests/data/phantom_EPI_asc_CLEAR_2_1.PAR"
    whole = nib.load(sample)
    lines = sample.read_text().splitlines()
    first = [line for line in lines if line[:1] in ("", "#", ".") or line.split()[2] == "1"]
    par, rec = tmp_path / "a.PAR", tmp_path / "a.REC"
    par.write_text(re.sub(r"(number of dynamics *: *)3", r"\g<1>1", "\n".join(first)))
    rec.write_bytes(sample.with_suffix(".REC").read_bytes()[: 64 * 64 * 9 * 2])
    for path in (par, rec):
        volume = read(path)
        np.testing.assert_allclose(volume.data, whole.get_fdata()[..., 0])
        np.testing.assert_allclose(volume.affine, whole.affine)
        assert {part for part in parts(path) if part.exists()} == {par, rec}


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


@pytest.mark.parametrize(("name", "voxels"), [("afni/*.HEAD", 0.001), ("parrec/*.PAR", 0.52)])
def test_samples_agree_with_their_references(data, name, voxels):
    """Philips's own export lies half a voxel from where nibabel and dcm2niix put PAR/REC."""
    [path] = samples(data, name)
    volume, reference = read(path), read(next(path.parent.glob("*_reference.*")))
    np.testing.assert_allclose(volume.data, reference.data, rtol=1e-5)
    np.testing.assert_allclose(
        np.linalg.inv(reference.affine) @ volume.affine, np.eye(4), 0, voxels
    )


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
