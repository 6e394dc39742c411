"""A smooth multiplicative bias field: the exponential of a polynomial in x, y and z."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.polynomial.legendre import legvander

from mrfseg._arrays import Doubles, Floats, Ints

BRAIN = 140.0  # millimetres; a shorter axis leaves the field less room to vary
SLICE = 0.1  # the share of that length for which one slice speaks
AMPLITUDE = 0.04  # the expected size of a linear term
DECAY = 0.55  # and its ratio from each degree to the next
LOOSE = 100.0  # the prior variance of the first step, over the expected one
CURVATURE_POINTS = 4_000  # this many suffice to scale a step


class Basis:
    """Products of Legendre polynomials on a grid, each scaled to its expected size."""

    def __init__(self, shape: Sequence[int], spacing: Doubles, points: Ints, order: int) -> None:
        """Evaluate the terms of degree up to `order` at `points`, (axes, samples) indices."""
        degrees = np.indices([min(size, order + 1) for size in shape]).reshape(3, -1)
        self.terms = degrees[:, degrees.sum(axis=0) <= order][:, 1:]
        self.axes = []
        self.design = np.full((self.terms.shape[1], points.shape[1]), AMPLITUDE / DECAY, np.float32)
        # Finer voxels are of a smaller brain in a smaller coil, so they count as 1 mm.
        rooms = np.minimum(shape * spacing / min(np.cbrt(spacing.prod()), 1) / BRAIN, 1)
        self.coverage = np.prod(np.maximum(rooms, SLICE))  # the share of a brain's evidence
        for size, room, degree, index in zip(shape, rooms, self.terms, points, strict=True):
            scales = (DECAY * room) ** np.arange(order + 1)
            axis = (legvander(np.linspace(-1, 1, size), order) * scales).astype(np.float32)
            self.axes.append(axis)
            self.design *= axis[index].T[degree]
        self.centre = self.design.mean(axis=1)  # taken out, so that a field's geometric mean is 1
        self.design -= self.centre[:, None]
        self.stride = max(points.shape[1] // CURVATURE_POINTS, 1)


@dataclass(frozen=True)
class Field:
    """One channel's field: ln gain = coefficients . basis, with a Gaussian prior on each."""

    basis: Basis
    coefficients: Doubles
    variances: Doubles  # of the prior
    least: float = 0.0  # of those

    @classmethod
    def flat(cls, basis: Basis) -> Self:
        """Return a gain of 1, under a loose prior."""
        return cls(basis, np.zeros(len(basis.design)), np.full(len(basis.design), LOOSE))

    @classmethod
    def through(cls, basis: Basis, gains: Floats) -> Self:
        """Return the field nearest to these gains at the points, up to a factor.

        Its prior stays loose, which suits a fit that an atlas guides: the field then takes up the
        same anatomy whether the scan's own is strong or weak, so volumes do not depend on that.
        """
        flat = cls.flat(basis)
        near = flat.stepped(1e2 * np.log(gains), np.full(len(gains), 1e2))
        return replace(flat, coefficients=near.coefficients, least=LOOSE)

    def stepped(self, gradient: Doubles, hessian: Doubles) -> Self:
        """Return the field after one Newton step.

        The arguments are, at each point, the first and the negated second derivative of the log
        likelihood with respect to ln gain. The prior's variance at each degree then follows the
        evidence (MacKay 1992), so a degree that the scan does not call for stays near zero:

            variance = sum of coefficients^2 / sum of (1 - posterior variance / prior variance)
        """
        design, stride = self.basis.design, self.basis.stride
        chosen = stride * np.flatnonzero(hessian[::stride] > hessian.mean() / 100)
        weighted = design.take(chosen, axis=1) * np.sqrt(stride * hessian[chosen])
        covariance = np.linalg.inv(weighted @ weighted.T + np.diag(1 / self.variances))
        slope = design @ gradient.astype(np.float32) - self.coefficients / self.variances
        coefficients = self.coefficients + covariance @ slope

        degrees = self.basis.terms.sum(axis=0)
        determined = np.bincount(degrees, 1 - covariance.diagonal() / self.variances)
        variances = (np.bincount(degrees, coefficients**2) + 1) / (determined + 1)
        variances = np.maximum(variances, self.least)
        return replace(self, coefficients=coefficients, variances=variances[degrees])

    def at_points(self) -> Floats:
        """Return the gain at the basis's points."""
        return _gain(self.coefficients.astype(np.float32) @ self.basis.design)

    def at(self, points: Ints) -> Floats:
        """Return the gain at other indices, (axes, points)."""
        x, y, z = (
            axis.take(index, axis=0) for axis, index in zip(self.basis.axes, points, strict=True)
        )
        tensor = self._tensor()
        rest = (x @ tensor.reshape(len(tensor), -1)).reshape(len(x), *tensor.shape[1:])
        return _gain(np.einsum("pk,pk->p", np.einsum("pjk,pj->pk", rest, y), z))

    def on_grid(self) -> Floats:
        """Return the gain over the whole grid."""
        field = self._tensor()
        for axis in self.basis.axes:
            field = np.tensordot(field, axis, (0, 1))
        return _gain(field)

    def _tensor(self) -> Floats:
        """Return the coefficients by their degree along each axis."""
        tensor = np.zeros([axis.shape[1] for axis in self.basis.axes], np.float32)
        tensor[*self.basis.terms] = self.coefficients * AMPLITUDE / DECAY
        tensor[0, 0, 0] = -self.coefficients @ self.basis.centre
        return tensor


def _gain(logarithm: Floats) -> Floats:
    """Exponentiate in place. Far from any tissue a polynomial can grow without bound."""
    return np.exp(np.clip(logarithm, -2, 2, out=logarithm), out=logarithm)
