"""A smooth multiplicative bias field: the exponential of a polynomial in x, y and z."""

import numpy as np
from numpy.polynomial.legendre import legvander

from mrfseg.arrays import Doubles, Floats, Ints

DEGREE = 6
BRAIN = 140.0  # millimetres; a shorter axis leaves the field less room to vary
AMPLITUDE = 0.1  # the prior deviation of a linear term
DECAY = 0.45  # and its ratio from each degree to the next
# A tissue's departures from its mean are anatomy, alike over centimetres. However many voxels
# there are, they are worth this many independent ones. So the less uniform the tissues, the
# stiffer the field, and it does not mistake the thalamus or the cerebellum for bias.
REGIONS = 100


class Field:
    """Legendre polynomials over a grid, scaled so that each coefficient's prior is N(0, 1)."""

    def __init__(self, shape: tuple[int, ...], spacing: Doubles, points: Ints) -> None:
        """Prepare to be fitted at `points`, (axes, samples) voxel indices."""
        self.bases = []
        for size, step in zip(shape, spacing, strict=True):
            room = min((size - 1) * step / BRAIN, 1.0)
            ratios = (DECAY * room) ** np.arange(DEGREE + 1)
            self.bases.append(legvander(np.linspace(-1, 1, size), DEGREE) * ratios)
        degrees = np.indices([DEGREE + 1 if size > 1 else 1 for size in shape]).reshape(3, -1)
        self.terms = degrees[:, degrees.sum(axis=0) <= DEGREE][:, 1:]
        design = np.full((self.terms.shape[1], points.shape[1]), AMPLITUDE / DECAY, np.float32)
        for basis, degree, index in zip(self.bases, self.terms, points, strict=True):
            design *= basis.T.astype(np.float32)[:, index][degree]
        self.centre = design.mean(axis=1)  # taken out, so that the field's geometric mean is 1
        self.design = design - self.centre[:, None]

    def fit(self, coefficients: Doubles, pull: Doubles, stiffness: Doubles) -> Doubles:
        """Return the coefficients after one Newton step.

        `pull` and `stiffness` are, at each point, the first and negated second derivative of the
        log likelihood with respect to the log field.
        """
        share = REGIONS / len(pull)
        weighted = self.design * np.sqrt(share * stiffness, dtype=np.float32)
        curvature = weighted @ weighted.T + np.eye(len(coefficients))
        slope = share * (self.design @ pull.astype(np.float32)) - coefficients
        return coefficients + np.linalg.solve(curvature, slope)

    def at_points(self, coefficients: Doubles) -> Floats:
        """Return the field at the points."""
        return np.exp(coefficients.astype(np.float32) @ self.design)

    def on_grid(self, coefficients: Doubles) -> Floats:
        """Return the field over the whole grid."""
        field = np.zeros((DEGREE + 1,) * 3, np.float32)
        field[*self.terms] = coefficients * AMPLITUDE / DECAY
        field[0, 0, 0] = -coefficients @ self.centre
        for basis in self.bases:
            field = np.tensordot(field, basis.astype(np.float32), (0, 1))
        return np.exp(field, out=field)
