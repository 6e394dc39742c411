"""PNG, JPEG and TIFF as image editors and libraries save them."""

import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
from PIL import Image

from mrfseg.errors import InputError
from mrfseg.image import space
from mrfseg.image.reading import read
from mrfseg.image.values import as_contrasts, as_intensities, as_labels, as_region
from mrfseg.image.writing import encode

STACK = np.random.default_rng(0).integers(0, 4000, (5, 12, 12)).astype(np.uint16)
GREY = (STACK[0, :8] // 16).astype(np.uint8)
LABELS = GREY % 4


def reread(image, path, **options):
    image.save(path, **options)
    return read(path)


def indexed(indices, colours):
    image = Image.fromarray(indices)
    image.putpalette(np.array(colours, np.uint8).tobytes())
    return image


@pytest.mark.parametrize("pixels", [GREY, STACK[0], GREY > 100, np.dstack([GREY, ~GREY, GREY])])
def test_png_keeps_its_values(tmp_path, pixels):
    volume = reread(Image.fromarray(pixels), tmp_path / "a.png")
    assert volume.picture and volume.affine is None
    np.testing.assert_array_equal(volume.to_array(), pixels, strict=True)


def test_grey_saved_as_colour_is_grey_at_its_full_depth(tmp_path):
    for pixels in (GREY, STACK[0]):
        image = sitk.GetImageFromArray(np.dstack([pixels] * 3), isVector=True)
        sitk.WriteImage(image, tmp_path / "a.png")
        np.testing.assert_array_equal(read(tmp_path / "a.png").to_array(), pixels)


def test_a_palette_gives_labels_by_index_and_intensities_by_colour(tmp_path):
    colours = np.array([[9, 9, 9], [200, 0, 0], [0, 200, 0], [0, 0, 200]])
    volume = reread(indexed(LABELS, colours), tmp_path / "a.png")
    np.testing.assert_array_equal(as_labels(volume)[:, :, 0], LABELS)
    np.testing.assert_array_equal(as_region(volume)[:, :, 0], LABELS != 0)
    np.testing.assert_array_equal(as_intensities(volume).to_array(), colours[LABELS])


def test_a_mask_whose_palette_starts_with_white(tmp_path):
    volume = reread(indexed(LABELS % 2, [[255] * 3, [0] * 3]), tmp_path / "a.png")
    np.testing.assert_array_equal(as_region(volume)[:, :, 0], LABELS % 2 == 0)


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
@pytest.mark.parametrize("bands", [1, 3])
@pytest.mark.parametrize("ink", [0, 255])
def test_a_mask_painted_on_a_transparent_layer(tmp_path, name, bands, ink):
    layers = [np.full_like(GREY, ink)] * bands + [np.uint8(255) * (GREY > 100)]
    volume = reread(Image.fromarray(np.dstack(layers)), tmp_path / name)
    region = as_region(volume)[:, :, 0]
    np.testing.assert_array_equal(region if volume.picture else region.T, GREY > 100)


def test_a_rotated_jpeg_comes_the_right_way_up(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6  # to be turned clockwise
    upright = reread(Image.fromarray(GREY), tmp_path / "a.jpg", exif=exif)
    stored = reread(Image.fromarray(GREY), tmp_path / "b.jpg")
    np.testing.assert_array_equal(upright.data, np.rot90(stored.data, -1))


def test_a_mask_saved_as_jpeg(tmp_path):
    disc = np.hypot(*np.ogrid[-20:20, -30:30]) < 15
    volume = reread(Image.fromarray(disc * np.uint8(255)), tmp_path / "a.jpg")
    np.testing.assert_array_equal(as_region(volume)[:, :, 0], disc)


@pytest.mark.parametrize("dtype", ["i1", "u2", ">i2", "u4", "f4", "f8"])
def test_tiff_stacks_of_every_depth(tmp_path, dtype):
    tifffile.imwrite(tmp_path / "a.tif", STACK.astype(dtype), compression="zlib")
    np.testing.assert_array_equal(read(tmp_path / "a.tif").data, STACK.astype(dtype).T)


@pytest.mark.parametrize("compression", [None, "tiff_lzw", "packbits"])
def test_tiff_stacks_are_indexed_as_in_itk(tmp_path, compression):
    first, *rest = (Image.fromarray(page) for page in STACK[:, :8])
    path = tmp_path / "a.tif"
    volume = reread(first, path, save_all=True, append_images=rest, compression=compression)
    assert volume.grid == sitk.ReadImage(path).GetSize()
    np.testing.assert_array_equal(volume.data, STACK[:, :8].T)


def test_a_tiff_written_page_by_page(tmp_path):
    for page in STACK:
        tifffile.imwrite(tmp_path / "a.tif", page, append=True)
    np.testing.assert_array_equal(read(tmp_path / "a.tif").data, STACK.T)


def test_imagej_gives_a_voxel_size_or_a_time_series(tmp_path):
    notes = {"axes": "ZYX", "unit": "um", "spacing": 500}
    tifffile.imwrite(
        tmp_path / "a.tif", STACK, imagej=True, resolution=(0.01, 0.005), metadata=notes
    )
    np.testing.assert_allclose(read(tmp_path / "a.tif").spacing, [0.1, 0.2, 0.5])
    tifffile.imwrite(
        tmp_path / "a.tif", np.stack([STACK] * 2), imagej=True, metadata={"axes": "TZYX"}
    )
    with pytest.raises(InputError, match="time series"):
        read(tmp_path / "a.tif")


def test_imagej_axes_have_units_of_their_own(tmp_path):
    notes = {"axes": "ZYX", "unit": "micron", "yunit": "cm", "zunit": "mm", "spacing": 3}
    tifffile.imwrite(tmp_path / "a.tif", STACK, imagej=True, resolution=(1e-3, 5), metadata=notes)
    np.testing.assert_allclose(read(tmp_path / "a.tif").spacing, [1, 2, 3])
    tifffile.imwrite(tmp_path / "a.tif", STACK, imagej=True, metadata=notes | {"zunit": "pixel"})
    assert read(tmp_path / "a.tif").affine is None


def test_imagej_channels_are_bands_and_no_depth(tmp_path):
    path, stacks = tmp_path / "a.tif", np.stack([STACK, STACK // 2], axis=1)[..., :8]
    tifffile.imwrite(path, stacks[0], imagej=True, metadata={"axes": "CYX"})
    np.testing.assert_array_equal(read(path).data, stacks[:1].transpose(3, 2, 0, 1))
    tifffile.imwrite(path, stacks, imagej=True, metadata={"axes": "ZCYX"})
    volume = read(path)
    np.testing.assert_array_equal(volume.data, stacks.transpose(3, 2, 0, 1))
    assert [each.data.shape for each in as_contrasts(volume)] == [(8, 12, 5)] * 2
    tifffile.imwrite(path, stacks.reshape(10, 12, 8), imagej=True)  # which calls them channels
    assert read(path).data.shape == (8, 12, 10)


@pytest.mark.parametrize("pixels", [GREY, STACK[0], GREY > 100])
@pytest.mark.parametrize("compression", [None, "tiff_lzw"])
def test_a_tiff_whose_zero_is_white(tmp_path, pixels, compression):
    Image.fromarray(~pixels).save(tmp_path / "a.tif", compression=compression)
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+") as file:
        file.pages.first.tags["PhotometricInterpretation"].overwrite(0)
    np.testing.assert_array_equal(read(tmp_path / "a.tif").to_array(), pixels.T)


def test_imagej_draws_a_mask_in_black(tmp_path):
    mask = (GREY > 100) * np.uint8(255)
    description = "ImageJ=1.54f\n"
    tifffile.imwrite(
        tmp_path / "a.tif", mask, photometric="miniswhite", description=description, metadata=None
    )
    np.testing.assert_array_equal(read(tmp_path / "a.tif").to_array(), mask.T)


def test_a_square_png_lies_on_the_same_picture_as_tiff(tmp_path):
    png, tiff = (reread(Image.fromarray(STACK[0]), tmp_path / name) for name in ("a.png", "a.tif"))
    (tmp_path / "a.nii.gz").write_bytes(encode(tiff))
    for other in (tiff, read(tmp_path / "a.nii.gz")):
        np.testing.assert_array_equal(space.align(png, other).data, other.data)
        np.testing.assert_array_equal(space.align(other, png).data, png.data)
