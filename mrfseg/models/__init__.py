"""Energies: what a labelling costs."""
