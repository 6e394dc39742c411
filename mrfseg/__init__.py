"""Brain MRI segmentation by minimising Markov random field energies."""

__version__ = "0.1.0"
