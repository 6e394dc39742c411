"""Whether ROIs of CSF, GM and WM can be those tissues, in an image of any contrast.

From dark to bright, T1 has CSF, GM, WM; T2 has WM, GM, CSF; FLAIR has CSF, WM, GM; and PD has WM
first. So GM and WM swapped in a T1 look like a FLAIR, and only their places tell: WM lies under GM.
`benchmarks/inputs.py` measures what the constants trade.
"""

import numpy as np

from mrfseg._arrays import Doubles, Labels
from mrfseg.anatomy.labels import TISSUES
from mrfseg.image.resampling import blurred
from mrfseg.image.scan import Scan

CLEAR = 1.08  # a smaller ratio between two ROIs may be the bias field's doing
T1 = 1.15  # WM is at least this much brighter than GM in a T1
# The most that GM is brighter than WM: where CSF is brighter still, as in a T2, and elsewhere.
GM_OVER_WM = {True: 2.5, False: 1.75}
# The least `_inner_gain` that shows WM to be brighter than GM, and darker. Partial volume with dark
# CSF raises it, so that a FLAIR's is about 0.
BRIGHTER, DARKER = 0.06, -0.035
ACROSS = 64  # voxels along each axis are enough


def doubt_order(scan: Scan, rois: Labels) -> str | None:
    """Return what speaks against ROIs 1, 2 and 3 being CSF, GM and WM, if anything does."""
    drawn, values = rois[rois != 0], scan.values[0][rois != 0]
    csf, gm, wm = levels = np.array([np.median(values[drawn == row]) for row in (1, 2, 3)], float)
    order = ", ".join(f"{TISSUES[row].name} ({levels[row]:.4g})" for row in levels.argsort())
    found = f"from dark to bright, the ROIs are {order}"
    positive = levels.min() >= 0 and min(gm, wm) > 0  # as ratios need
    darkest = gm + (CLEAR - 1) * abs(gm) < min(csf, wm)
    if darkest or (positive and gm > GM_OVER_WM[bool(csf > gm)] * wm):
        return f"{found}, which suits no MRI contrast"
    if positive and max(gm, wm) > CLEAR * min(gm, wm):
        gain = _inner_gain(scan, levels)
        if (gain > BRIGHTER and gm > T1 * wm) or (gain < DARKER and wm > gm):
            side = "brighter" if gain > 0 else "darker"
            return f"{found}, but the brain's inner tissue, which is WM, is {side} than its cortex"
    return None


def _inner_gain(scan: Scan, levels: Doubles) -> float:
    """Return by what share the tissue far from fluid and bone is brighter than that near them."""
    stride = np.maximum(np.rint(np.array(scan.mask.shape) / ACROSS), 1).astype(int)
    values = scan.values[0][*(slice(None, None, step) for step in stride)]
    spacing = scan.spacing * stride
    solid = values > np.median(levels) / 2
    places = np.argwhere(solid) * spacing
    if len(places) < ACROSS**2 / 8:
        return 0.0
    spread = places.std(axis=0)  # in a brain, 33 mm from side to side
    width = np.sqrt(spread[0] * spread[1]) or spread.max()
    local = [blurred(each, width / 2 / spacing) for each in (values * solid, solid.astype("f4"))]
    flat = values * local[1] / local[0]  # without the bias field
    tissue = solid & (flat > 0.6) & (flat < 1.5)  # nor fat, nor a T2's fluid
    depths = blurred(tissue.astype(np.float32), width / 5 / spacing)
    neck = np.arange(values.shape[2]) * spacing[2] < np.quantile(places[:, 2], 0.995) - 2.2 * width
    depths, flat = depths[tissue & ~neck], flat[tissue & ~neck]
    if not depths.size:
        return 0.0
    scalp, cortex, inner = np.quantile(depths, [0.25, 0.55, 0.65], method="nearest")
    outer = (depths >= scalp) & (depths <= cortex)
    return float(np.median(flat[depths >= inner]) - np.median(flat[outer]))
