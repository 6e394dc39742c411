"""DICOM gives what dcm2niix gives, and is refused where it is no single volume."""

import json
import subprocess

import dcm2niix
import numpy as np
import pytest
import SimpleITK as sitk
from pydicom import dcmread, uid
from pydicom.data import get_testdata_file
from pydicom.encaps import encapsulate
from pydicom.fileset import FileSet

import mrfseg
from mrfseg import InputError, UsageError, read
from mrfseg.image import space
from mrfseg.image.names import parts
from tests.cli.support import launch
from tests.image.dicoms import STEP, VOXELS, classic, dataset, enhanced, save


@pytest.fixture
def agrees_with_dcm2niix(tmp_path_factory):
    def check(folder):
        out = tmp_path_factory.mktemp("converted")
        subprocess.run([dcm2niix.bin, "-o", out, "-f", "a", folder], check=True)
        ours = read(folder)
        np.testing.assert_allclose(space.align(read(out / "a.nii"), ours).data, ours.data, 1e-6)

    return check


def test_classic_slices(tmp_path, agrees_with_dcm2niix):
    (save(tmp_path, classic()) / "notes.txt").write_text("not a slice")
    (tmp_path / "._IM1_0.dcm").write_text("a Mac's notes")
    np.testing.assert_array_equal(read(tmp_path).data, VOXELS, strict=True)
    agrees_with_dcm2niix(tmp_path)


@pytest.mark.parametrize("frames", [range(6), range(5, -1, -1), (0, 2, 4, 1, 3, 5)])
def test_enhanced_frames_in_any_order(tmp_path, agrees_with_dcm2niix, frames):
    volume = read(save(tmp_path / "enhanced", [enhanced(frames)]) / "IM1_0")
    np.testing.assert_array_equal(volume.data, VOXELS)
    np.testing.assert_allclose(volume.affine, read(save(tmp_path / "classic", classic())).affine)
    if frames == range(6):  # dcm2niix orders frames by indices that these lack
        agrees_with_dcm2niix(tmp_path / "enhanced")


@pytest.mark.parametrize("name", ["enhanced_corrected", "enhanced_uncorrected"])
def test_real_enhanced_heads(data, agrees_with_dcm2niix, name):
    agrees_with_dcm2niix(data / "varied" / name)


def test_a_slope_for_each_frame(tmp_path):
    slopes = np.uint16([1, 2, 3, 1, 5, 7])
    volume = read(save(tmp_path, [enhanced((0, 2, 4, 1, 3, 5), slopes.tolist())]))
    np.testing.assert_array_equal(volume.data, VOXELS // slopes * slopes)


def test_a_slope_for_each_slice(tmp_path, agrees_with_dcm2niix):
    files, slopes = classic(RescaleIntercept=-7), [1, 100, 0.25, 1, 300, 2]
    for file, slope in zip(files, slopes, strict=True):
        file.RescaleSlope = slope
    np.testing.assert_array_equal(read(save(tmp_path, files)).data, VOXELS * slopes - 7)
    agrees_with_dcm2niix(tmp_path)


def test_a_gantry_tilt(tmp_path):
    volume = read(save(tmp_path, classic(step=STEP + np.array([0, 0, 0.5]))))
    expected = [[-0.4, 0, 1.2, -5], [-0.3, 0, -1.6, 20], [0, -0.75, 0.5, 30]]
    np.testing.assert_allclose(volume.affine[:3], expected, atol=1e-9)


def test_one_slice_keeps_what_geometry_it_has(tmp_path):
    file = classic()[0]
    for lost, placed, ml in [("", True, 75e-5), ("ImagePositionPatient", False, 75e-5)]:
        file.pop(lost or "PatientID")
        volume = read(save(tmp_path, [file]))
        assert (volume.placed, volume.voxel_ml) == (placed, pytest.approx(ml))
    del file.PixelSpacing
    assert read(save(tmp_path, [file])).affine is None


def test_frames_of_an_older_file_follow_its_one_position(tmp_path):
    first = classic(SpacingBetweenSlices=2)[0]
    first.set_pixel_data(np.ascontiguousarray(VOXELS.T), "MONOCHROME2", 12)
    volume = read(save(tmp_path / "one", [first]))
    np.testing.assert_array_equal(volume.data, VOXELS)
    np.testing.assert_allclose(volume.affine, read(save(tmp_path / "many", classic())).affine)


def test_white_as_the_lowest_value(tmp_path):
    files = classic(4095 - VOXELS, PhotometricInterpretation="MONOCHROME1")
    np.testing.assert_array_equal(read(save(tmp_path, files)).data, VOXELS)


def test_files_without_a_preamble(tmp_path):
    for index, file in enumerate(classic()):
        del file.file_meta
        file.save_as(tmp_path / f"{index}", implicit_vr=True)
    np.testing.assert_array_equal(read(tmp_path).data, VOXELS)


@pytest.mark.parametrize("codec", ["JPEG", "JPEG2000"])
def test_compressed_slices(tmp_path, codec):
    voxels = VOXELS.repeat(4, axis=0).repeat(4, axis=1)
    files = classic(voxels, RescaleSlope=100, RescaleIntercept=0)
    for file in files:
        sitk.WriteImage(
            sitk.GetImageFromArray(file.pixel_array), tmp_path / "a.dcm", True, compressor=codec
        )
        packed = dcmread(tmp_path / "a.dcm")
        assert packed.file_meta.TransferSyntaxUID.is_compressed
        file.file_meta.TransferSyntaxUID = packed.file_meta.TransferSyntaxUID
        file["PixelData"] = packed["PixelData"]
    np.testing.assert_array_equal(read(save(tmp_path / "series", files)).data, voxels * 100.0)


def test_compressed_frames(tmp_path):
    slopes = np.uint16([2, 1, 3, 1, 5, 7])
    file = enhanced(slopes=slopes.tolist())
    file.compress(uid.RLELossless)
    np.testing.assert_array_equal(read(save(tmp_path, [file])).data, VOXELS // slopes * slopes)


@pytest.mark.parametrize("kind", ["jpeg_ls_lossless", "jp2klossless", "RLE", "bigendian"])
def test_pydicoms_samples(kind):
    plain, other = (
        read(get_testdata_file(f"MR_small{each}.dcm", download=False)) for each in ("", f"_{kind}")
    )
    np.testing.assert_array_equal(other.data, plain.data)


@pytest.mark.parametrize("syntax", [uid.MPEG2MPML, uid.HTJ2K])
def test_an_encoding_that_cannot_be_read_is_named(tmp_path, syntax):
    file = classic(PixelData=encapsulate([bytes(100)]))[0]
    file.file_meta.TransferSyntaxUID = syntax
    with pytest.raises(InputError) as raised:
        read(save(tmp_path, [file]))
    assert f"encoded as {syntax.name}" in str(raised.value)


def without(keyword):
    files = classic()
    for file in files:
        del file[keyword]
    return files


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (classic()[:2] + classic()[3:], "2 to 4 mm apart, so some are missing"),
        ([enhanced((0, 1, 2, 4, 5))], "2 to 4 mm apart, so some are missing"),
        (classic() + classic(), "several echoes.*12 slices share 6 positions"),
        ([enhanced([*range(6)] * 2)], "several echoes.*12 slices share 6 positions"),
        ([enhanced(), enhanced()], "time series"),
        (without("ImagePositionPatient"), "no position"),
        (without("PixelSpacing"), "pixel spacing"),
        (classic()[:3] + classic(ImageOrientationPatient=[1, 0, 0, 0, 1, 0])[3:], "orientation"),
        (classic(ImageType=["ORIGINAL", "PRIMARY", "MOSAIC"]), "mosaics"),
    ],
)
def test_a_series_that_is_no_volume(tmp_path, files, cause):
    with pytest.raises(InputError, match=cause):
        read(save(tmp_path, files))


@pytest.mark.parametrize("length", [140, 300, 450, 600, -100])
def test_a_damaged_last_slice_is_not_passed_over(tmp_path, length):
    last = save(tmp_path, classic()) / "IM1_15"
    last.write_bytes(last.read_bytes()[:length])
    with pytest.raises(InputError, match="IM1_15 is damaged"):
        read(tmp_path)


def test_objects_that_are_no_images_are_passed_over(tmp_path):
    raw = dataset(uid.RawDataStorage, VOXELS[:, :, 0], 1)
    del raw[0x00280000:]
    np.testing.assert_array_equal(read(save(tmp_path, [*classic(), raw])).data, VOXELS)


def test_a_disc(tmp_path):
    disc = FileSet()
    for file in classic(StudyDate="20200101", StudyTime="1200", StudyID="1"):
        disc.add(file)
    disc.write(tmp_path)
    slices = sorted(tmp_path.glob("*/*/*/*"))
    (slices[0].parents[1] / "labels.json").write_text("{}")
    (tmp_path / "viewer.dat").write_bytes(np.int32([2, 4, 1]).tobytes())
    for path in (tmp_path, tmp_path / "DICOMDIR"):
        np.testing.assert_array_equal(read(path).data, VOXELS)
        assert parts(path) == slices and len(slices) == 6


def test_a_folder_with_slices_of_its_own_is_read_alone(tmp_path):
    save(save(tmp_path, classic()) / "other", classic(number=2))
    np.testing.assert_array_equal(read(tmp_path).data, VOXELS)
    assert parts(tmp_path) == sorted(tmp_path.iterdir())


def test_several_series_are_listed_and_one_is_chosen(tmp_path):
    save(tmp_path, classic(number=10, SeriesDescription="t1 mprage"))
    save(tmp_path, classic(VOXELS[:, :, :4] // 2, 2, SeriesDescription="flair"))
    listing = r'2 "flair" \(16 x 18 x 4\), 10 "t1 mprage" \(16 x 18 x 6\);.*--series'
    for choice, cause in [(None, "holds 2 DICOM series: "), (3, "none of them match '3': ")]:
        with pytest.raises(InputError, match=cause + listing):
            read(tmp_path, choice)
    for choice in (10, "10", "T1 MPRAGE", "1.2.3.10"):
        np.testing.assert_array_equal(read(tmp_path, choice).data, VOXELS)


def test_series_that_share_a_number_are_listed_by_uid(tmp_path):
    save(tmp_path / "a", classic())
    save(tmp_path / "b", classic(SeriesInstanceUID="1.2.9"))
    with pytest.raises(InputError, match=r"2 of them match '1': 1\.2\.3\.1 .*, 1\.2\.9 "):
        read(tmp_path, 1)


def test_an_image_and_a_channel_from_one_folder(tmp_path):
    folder, shape = tmp_path / "session", (44, 52, 40)
    for number, contrast in [(3, "t1"), (4, "t2")]:
        voxels = mrfseg.phantom(shape, contrast=contrast).image.data.astype(np.uint16)
        save(folder, classic(voxels, number, 2 * STEP, PixelSpacing=[4, 4]))
    result = mrfseg.segment(folder, channels=[folder], series="3,4")
    csf, _, wm = (each.mean for each in result.classes)
    assert csf[0] < wm[0] and csf[1] > wm[1]
    run = launch("segment", folder, "--channel", folder, "--series", "3,4", "-o", tmp_path)
    assert run.wait() == 0, run.communicate()
    report = json.loads((tmp_path / "session_report.json").read_text())
    assert report["classes"][0]["mean"] == pytest.approx(csf)


def test_a_choice_of_series_is_never_ignored(tmp_path):
    image = mrfseg.phantom((20, 20, 20)).image
    image.to_nibabel().to_filename(tmp_path / "a.nii")
    with pytest.raises(InputError, match="not DICOM"):
        mrfseg.segment(tmp_path / "a.nii", series=3)
    for series, cause in [(3, "give its path"), ("3,4", "add a --channel")]:
        with pytest.raises(UsageError, match=cause):
            mrfseg.segment(image, series=series)


def test_the_program_reads_nifti_without_pydicom(tmp_path):
    mrfseg.phantom((20, 20, 20)).truth.to_nibabel().to_filename(path := tmp_path / "a.nii")
    _, imports = launch("evaluate", path, path, PYTHONPROFILEIMPORTTIME="1").communicate()
    assert "nibabel.nifti1" in imports and "pydicom." not in imports
