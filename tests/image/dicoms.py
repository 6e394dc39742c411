"""DICOM files as scanners write them, from an array indexed (column, row, slice)."""

import numpy as np
from pydicom import Dataset, uid

VOXELS = np.random.default_rng(0).integers(1, 4000, (16, 18, 6)).astype(np.uint16)
COSINES = [0.8, 0.6, 0, 0, 0, -1]
ORIGIN, STEP = np.array([5, -20, 30]), np.array([-1.2, 1.6, 0])


def dataset(kind, pixels, number, **fields):
    file = Dataset()
    file.SOPClassUID, file.Modality, file.PatientID = kind, "MR", "x"
    file.ImageType = ["ORIGINAL", "PRIMARY", "M"]
    file.StudyInstanceUID, file.SeriesInstanceUID = "1.2.3", f"1.2.3.{number}"
    file.SeriesNumber = number
    file.set_pixel_data(np.ascontiguousarray(pixels.T), "MONOCHROME2", 12)
    file.update(fields)
    return file


def item(**fields):
    one = Dataset()
    one.update(fields)
    return [one]


def position(index, step):
    return [round(float(each), 5) for each in ORIGIN + index * step]


def classic(voxels=VOXELS, number=1, step=STEP, **fields):
    """Return a dataset for each slice."""
    plane = {"ImageOrientationPatient": COSINES, "PixelSpacing": [0.75, 0.5], "SliceThickness": 2}
    return [
        dataset(
            uid.MRImageStorage,
            voxels[:, :, index],
            number,
            InstanceNumber=index + 1,
            ImagePositionPatient=position(index, step),
            **plane | fields,
        )
        for index in range(voxels.shape[2])
    ]


def enhanced(frames=range(6), slopes=(1,) * 6):
    """Return one dataset with these slices, each stored so that its slope restores it."""
    frames = list(frames)
    file = dataset(uid.EnhancedMRImageStorage, (VOXELS // np.uint16(slopes))[:, :, frames], 1)
    file.SharedFunctionalGroupsSequence = item(
        PixelMeasuresSequence=item(PixelSpacing=[0.75, 0.5], SliceThickness=2),
        PlaneOrientationSequence=item(ImageOrientationPatient=COSINES),
    )
    file.PerFrameFunctionalGroupsSequence = [
        *(
            item(
                PlanePositionSequence=item(ImagePositionPatient=position(index, STEP)),
                PixelValueTransformationSequence=item(
                    RescaleSlope=slopes[index], RescaleIntercept=0
                ),
            )[0]
            for index in frames
        )
    ]
    return file


def save(folder, files):
    """Write files without an extension, whose names are not in the order of their places."""
    folder.mkdir(parents=True, exist_ok=True)
    for index, file in enumerate(files):
        name = f"IM{file.SeriesNumber}_{index * 3 % 101}"
        file.save_as(folder / name, enforce_file_format=True)
    return folder
