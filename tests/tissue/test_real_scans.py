import pytest

import mrfseg
from mrfseg.errors import InputError


@pytest.mark.parametrize(("noise", "most"), [(3, 0.028), (9, 0.05)])
def test_brainweb(data, noise, most):
    folder = data / "brainweb_added_noise"
    image = folder / f"t1_icbm_normal_1mm_pn{noise}_rf20.nii.gz"
    result = mrfseg.segment(image, truth=folder / "phantom_1.0mm_normal_crisp.nii.gz", atlas="none")
    assert result.scores.error_rate <= most
    assert not result.flags


def test_ibsr(data):
    folder = data / "ibsr" / "IBSR_16"  # it has a strong field
    result = mrfseg.segment(
        folder / "IBSR_16.nii.gz", truth=folder / "IBSR_16_seg.nii.gz", atlas="none"
    )
    assert result.scores.dice["WM"] > 0.885 and result.scores.dice["GM"] > 0.84
    assert not result.flags


@pytest.mark.parametrize(
    "name", ["scans/ch2.nii.gz", "brainweb/pd_icbm_normal_1mm_pn3_rf20.rawb.gz"]
)
def test_heads_are_refused(data, name):
    with pytest.raises(InputError, match="whole head"):
        mrfseg.segment(data / name, atlas="none")
