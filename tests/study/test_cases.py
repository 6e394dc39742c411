from pathlib import Path

import nibabel
import numpy as np
import pytest

from mrfseg.errors import InputError
from mrfseg.study.compare.cases import Case, find_cases
from mrfseg.study.compare.runs import load_case


def found(folder, *names, under=None):
    """Create empty files, and return each scan's truth and each skipped path's reason."""
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    cases, skipped = find_cases([folder / each for each in under or ["."]])

    def short(path):
        return str(path.relative_to(folder))

    return {short(c.image): short(c.truth) for c in cases}, {short(p): why for p, why in skipped}


def test_brainweb_pairs_by_name_across_folders(tmp_path):
    pairs = {
        "a/t1_icbm_normal_1mm_pn3_rf20.rawb.gz": "b/phantom_1.0mm_normal_crisp.mnc.gz",
        "a/PD_ICBM_NORMAL_5MM_PN0_RF0.RAWS.BZ2": "b/phantom_1.0mm_normal_crisp.mnc.gz",
        "a/t2_ai_msles2_1mm_pn3_rf0.mnc": "b/phantom_1.0mm_msles2_crisp.rawb",
        "a/subject04_t1w_p4.mnc.gz": "b/deep/subject04_crisp_v.raws.gz",
    }
    lone = "a/subject05_t1w_p4.mnc"
    cases, skipped = found(tmp_path, *pairs, *pairs.values(), lone, under=["a", "b"])
    assert cases == pairs and skipped == {lone: "no truth; add subject05_crisp_v"}


def test_a_scan_takes_the_nearest_of_two_truths(tmp_path):
    pairs = {
        f"{d}/t1_icbm_normal_1mm_pn3_rf20.nii": f"{d}/phantom_1.0mm_normal_crisp.nii" for d in "ab"
    }
    assert found(tmp_path, *pairs, *pairs.values()) == (pairs, {})


def test_both_ibsr_layouts(tmp_path):
    endings = ["ana", "ana_strip", "ana_brainmask", "seg_ana", "segTRI_ana", "segTRI_fill_ana"]
    pairs = {
        "IBSR_01/IBSR_01_ana_strip.nii.gz": "IBSR_01/IBSR_01_segTRI_ana.nii.gz",
        "IBSR_02/IBSR_02_ana_strip.hdr": "IBSR_02/IBSR_02_segTRI_fill_ana.hdr",
        "Training_Set/IBSR_03/IBSR_03.nii.gz": "Training_Set/IBSR_03/IBSR_03_seg.nii.gz",
        "IBSR_04_ana.nii": "IBSR_04_segTRI_ana.nii",
    }
    others = ["IBSR_02/IBSR_02_ana_strip.img", "IBSR_04_ana_brainmask.nii", "Test_Set/IBSR_15.nii"]
    others += ["IBSR_05_ana.nii", "IBSR_05_segTRI_ana.nii"]
    others += [f"IBSR_01/IBSR_01_{ending}.nii.gz" for ending in endings]
    cases, skipped = found(tmp_path, *pairs, *pairs.values(), *others)
    assert cases == pairs
    assert "no truth" in skipped["Test_Set/IBSR_15.nii"]
    assert "whole head" in skipped["IBSR_01/IBSR_01_ana.nii.gz"]
    assert "whole head" in skipped["IBSR_05_ana.nii"]
    assert "structures" in skipped["IBSR_01/IBSR_01_seg_ana.nii.gz"]


def test_miccai(tmp_path):
    pairs = {"1000.nii.gz": "1000_seg.nii.gz", "images/1110_3.nii": "labels/1110_3_seg.nii"}
    others = ["1000_expert.nii.gz", "1001_3.nii", "1001_3_glm.nii"]
    cases, skipped = found(tmp_path, *pairs, *pairs.values(), *others)
    assert cases == pairs and "no truth; add 1001_seg" in skipped["1001_3.nii"]
    assert skipped[others[0]] == skipped[others[2]] == "labels structures, not tissues"


def test_ibsr_version_1_needs_converting(tmp_path):
    cases, skipped = found(tmp_path, "seg/1_24.buchar", "seg/1_24.hdr", "1_24/1_24_1.img")
    assert not cases and skipped.keys() == {"seg", "1_24"}
    assert all("version 1" in why and "convert" in why for why in skipped.values())


def test_copies_links_and_strangers_give_no_extra_cases(tmp_path):
    (tmp_path / "loop").symlink_to(tmp_path)
    names = ["IBSR_01.nii", "IBSR_01.nii.gz", "IBSR_01_seg.nii", "._IBSR_02.nii", "a.nii", "b.txt"]
    cases, skipped = found(tmp_path, *names, under=[".", "loop"])
    assert cases == {"IBSR_01.nii": "IBSR_01_seg.nii"}
    assert skipped == {
        "IBSR_01.nii.gz": "the same name as IBSR_01.nii",
        ".": "1 image not named as in BrainWeb, IBSR or MICCAI 2012",
    }


def saved(path, data, spacing=(1, 1, 1), origin=(0, 0, 0)):
    affine = nibabel.affines.from_matvec(np.diag(spacing).astype(float), origin)
    nibabel.save(nibabel.Nifti1Image(data.astype(np.uint8), affine), path)
    return Path(path)


def test_brainwebs_truth_is_resampled_and_gives_the_mask(tmp_path):
    truth = np.random.default_rng(0).integers(0, 10, (8, 8, 9))
    image = saved(tmp_path / "a.nii", np.ones((8, 8, 3)), (1, 1, 3), (0, 0, 1))
    subject = load_case(Case(image, saved(tmp_path / "b.nii", truth), truth_mask=(1, 2, 3, 8)))
    assert np.array_equal(subject.truth.data, truth[:, :, 1::3])
    assert np.array_equal(subject.mask.data, np.isin(truth[:, :, 1::3], [1, 2, 3, 8]))


def test_a_slices_rois_are_its_own_truth(tmp_path):
    truth = np.random.default_rng(0).integers(1, 4, (8, 8, 3))
    truth[:, :, 1][truth[:, :, 1] == 1], truth[:, :, 2] = 2, 3
    case = Case(saved(tmp_path / "a.nii", truth), saved(tmp_path / "b.nii", truth))
    subject = load_case(case, (2, 1))
    assert subject.mask is None and list(subject.roi) == ["GM", "WM"]
    assert np.array_equal(subject.roi["WM"].data, (truth == 3) & (np.arange(3) == 1))
    with pytest.raises(InputError, match="on that slice"):
        load_case(case, (2, 2))


def test_the_real_folders(data):
    cases, skipped = find_cases([data / "brainweb", data / "brainweb_added_noise", data / "ibsr"])
    assert len(cases) == 15 and all(case.truth.parent == case.image.parent for case in cases)
    assert [each.path.name for each in skipped] == ["IBSR_02.nii.gz"]
