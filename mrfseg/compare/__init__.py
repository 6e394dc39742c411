"""Solvers and models side by side, on scans that have a truth.

`cases` finds the scans, `runs` tries settings on one of them, `study` does so for many and keeps
the results on disk, and `tables` and `page` present them.
"""
