"""Volumes and settings in, a segmentation out. `stages` is the place to start."""
