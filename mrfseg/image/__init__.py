"""Volumes: their files, their place in space, and the arrays that the later stages work on."""
