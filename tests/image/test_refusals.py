"""A file that cannot be segmented gets one line with its name, the cause and a remedy."""

import gzip
import lzma
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from types import SimpleNamespace

import nibabel as nib
import numpy as np
import psutil
import pytest
import SimpleITK as sitk
import tifffile

from mrfseg.errors import InputError
from mrfseg.image.reading import read
from mrfseg.jit import machine
from tests.image.dicoms import classic, save

NOISE = np.random.default_rng(0).integers(0, 255, (8, 40, 50), np.uint8)


@pytest.fixture
def refusal(capfd, recwarn):
    def check(path, cause):
        capfd.readouterr()
        with pytest.raises(InputError, match=cause) as raised:
            read(path)
        message = str(raised.value)
        assert path.name in message and "; " in message and "\n" not in message
        assert capfd.readouterr() == ("", "") and not recwarn.list

    return check


def written(path, compressed):
    if path.suffix == ".mgz":
        nib.MGHImage(NOISE, np.eye(4)).to_filename(path)
    else:
        pixels = NOISE[0] if path.suffix in (".png", ".jpg") else NOISE
        sitk.WriteImage(sitk.GetImageFromArray(pixels), path, compressed)
    return path.read_bytes()


def header_only(path, shape):
    header = nib.Nifti1Header()
    header.set_data_shape(shape)
    header.set_data_offset(352)
    path.write_bytes(gzip.compress(header.binaryblock + bytes(1000)))
    return path


@pytest.mark.parametrize("share", [0.005, 0.6])
@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("ending", ["nii", "nii.gz", "mgz", "nrrd", "mha", "tif", "png", "jpg"])
def test_truncated(tmp_path, refusal, ending, compressed, share):
    path = tmp_path / f"a.{ending}"
    content = written(path, compressed)
    path.write_bytes(content[: int(share * len(content))])
    refusal(path, "is truncated")


@pytest.mark.parametrize("ending", ["nii.gz", "mgz", "nrrd", "mha", "png"])
def test_one_changed_byte_in_compressed_data(tmp_path, refusal, ending):
    path = tmp_path / f"a.{ending}"
    content = bytearray(written(path, compressed=True))
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    refusal(path, "damaged")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.nii.gz", b"", "is empty"),
        ("a.nii.gz", b"<html>Please log in</html>", "not what its name says"),
        ("a.mnc", b"<html>Please log in</html>", "not what its name says"),
        ("a.txt", b"text", "unknown format"),
        ("a.rawb", bytes(1000), "not the size of a BrainWeb volume"),
        ("1_24.buchar", bytes(1000), "IBSR version 1.*converting"),
        ("1_24_1.img", bytes(1000), r"1_24_1\.hdr.*IBSR version 1"),
    ],
)
def test_wrong_content(tmp_path, refusal, name, content, cause):
    (tmp_path / name).write_bytes(content)
    refusal(tmp_path / name, cause)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.nii.xz", lzma.compress(bytes(400)), "packed with xz"),
        ("a.nii.gz", b"\x28\xb5\x2f\xfd" + bytes(400), "packed with Zstandard"),
        ("scans.zip", b"PK\x03\x04" + bytes(400), "packed with zip"),
        ("a.nrrd.gz", gzip.compress(b"NRRD0005", mtime=0), "packed with gzip"),
        ("a.nrrd", b"NRRD0005\nencoding: bzip2\n\nBZh", "encoded as bzip2"),
    ],
)
def test_an_encoding_that_cannot_be_read_is_named(tmp_path, refusal, name, content, cause):
    (tmp_path / name).write_bytes(content)
    refusal(tmp_path / name, cause)


@pytest.mark.parametrize("codec", ["JPEG2000", "JBIG"])
def test_a_tiff_codec_that_is_not_there_is_named(tmp_path, refusal, codec):
    tifffile.imwrite(tmp_path / "a.tif", NOISE[0])
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+") as file:
        file.pages.first.tags["Compression"].overwrite(tifffile.COMPRESSION[codec])
    refusal(tmp_path / "a.tif", f"encoded as {codec}")


@pytest.mark.parametrize("pointer", [None, "/annex/objects/MD5E-s9--f", "../.git/annex/objects/x"])
def test_files_that_datalad_has_not_fetched(tmp_path, pointer):
    nib.AnalyzeImage(NOISE, np.eye(4)).to_filename(tmp_path / "a.hdr")
    save(tmp_path / "disc/series", classic())
    for given, absent in [
        ("a.nii.gz", "a.nii.gz"),
        ("a.nhdr", "a.nhdr"),
        ("a.hdr", "a.img"),
        ("disc/series", "disc/series/IM1_15"),
        ("disc", "disc/series/IM1_15"),
    ]:
        (tmp_path / absent).unlink(missing_ok=True)
        if pointer:
            (tmp_path / absent).write_text(pointer)
        else:
            (tmp_path / absent).symlink_to(".git/annex/objects/x")
        with pytest.raises(InputError, match=f"{absent} .*datalad get"):
            read(tmp_path / given)


def test_missing_files(tmp_path, refusal):
    refusal(tmp_path / "a.nii", "no such file")
    refusal(tmp_path, "no DICOM series")
    nib.AnalyzeImage(NOISE, np.eye(4)).to_filename(tmp_path / "a.hdr")
    (tmp_path / "a.img").unlink()
    refusal(tmp_path / "a.hdr", r"a\.img is missing")


@pytest.mark.parametrize("shape", [(5, 6, 7, 2), (5, 6, 1, 9), (5, 6, 7, 1, 3)])
def test_time_series(tmp_path, refusal, shape):
    refusal(header_only(tmp_path / "a.nii.gz", shape), "time series.*extract one")


@pytest.mark.parametrize("vector", [False, True])
def test_time_series_in_nrrd(tmp_path, refusal, vector):
    image = sitk.GetImageFromArray(np.ones((5, 6, 7, 8), np.int16), isVector=vector)
    sitk.WriteImage(image, tmp_path / "a.nrrd")
    refusal(tmp_path / "a.nrrd", "time series")


def test_complex_voxels(tmp_path, refusal):
    nib.Nifti1Image(NOISE.astype(np.complex64), np.eye(4)).to_filename(tmp_path / "a.nii")
    refusal(tmp_path / "a.nii", "magnitude")


@pytest.mark.parametrize("step", [0, np.nan])
def test_unusable_geometry(tmp_path, refusal, step):
    image = nib.Nifti1Image(NOISE, None)
    image.header.set_sform(np.diag([1, step, 1, 1]), 1)
    image.to_filename(tmp_path / "a.nii")
    refusal(tmp_path / "a.nii", "voxel size or orientation")


def test_a_header_that_claims_a_huge_grid(tmp_path, refusal):
    refusal(header_only(tmp_path / "a.nii.gz", (30000,) * 3), "past the limit")
    (tmp_path / "a.mha").write_text(
        "NDims = 3\nDimSize = 9000 9000 9000\nElementType = MET_SHORT\nElementDataFile = LOCAL\n"
    )
    refusal(tmp_path / "a.mha", "past the limit")


@pytest.mark.parametrize(("free", "cause"), [(1e9, "1 GB is free"), (64e9, "is truncated")])
def test_a_scan_at_0_3_mm_is_limited_by_memory_alone(tmp_path, refusal, monkeypatch, free, cause):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=free))
    monkeypatch.setattr(machine, "_MEMBERSHIP", tmp_path / "none")
    monkeypatch.setattr(np, "empty", lambda count, dtype: np.zeros(min(count, 2000), dtype))
    refusal(header_only(tmp_path / "a.nii.gz", (853, 853, 853)), cause)


@pytest.mark.parametrize(
    ("line", "root", "file", "counter", "unlimited"),
    [
        ("0::/job/step", "", "memory.max", "anon", "max"),
        ("4:memory:/job/step", "memory", "memory.limit_in_bytes", "total_rss", 2**63 - 4096),
    ],
)
def test_the_memory_limit_of_a_job(tmp_path, monkeypatch, line, root, file, counter, unlimited):
    for group, limit in [("job", 30_000_000), ("job/step", unlimited)]:
        (tmp_path / root / group).mkdir(parents=True)
        (tmp_path / root / group / file).write_text(f"{limit}\n")
        (tmp_path / root / group / "memory.stat").write_text(f"file 9\n{counter} 10000000\n")
    (tmp_path / "membership").write_text(f"3:cpu,cpuacct:/\n{line}\n")
    monkeypatch.setattr(machine, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(machine, "_CGROUPS", tmp_path)
    machine.check_memory("a scan", 19_000_000)
    with pytest.raises(InputError, match=r"0\.02 GB is free"):
        machine.check_memory("a scan", 21_000_000)


def test_threads_keep_their_errors_and_standard_error_to_themselves(tmp_path):
    image = sitk.GetImageFromArray(np.ones((30, 30, 30), np.int16))
    for name in ("good.mha", "bad.mha"):
        sitk.WriteImage(image, tmp_path / name)
    os.truncate(tmp_path / "bad.mha", 5000)

    def is_read(name):
        with suppress(InputError):
            return read(tmp_path / name).data.all()
        return False

    before = os.fstat(2).st_ino
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(is_read, ["good.mha", "bad.mha"] * 60)) == [True, False] * 60
    assert os.fstat(2).st_ino == before
