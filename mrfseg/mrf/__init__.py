"""Markov random fields: lattices, energies and their minimisers. Nothing here knows of images."""
