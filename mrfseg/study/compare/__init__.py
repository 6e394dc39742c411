"""Solvers and models side by side, on scans that have a truth.

`cases` finds the scans, `runs` tries settings on one of them, `tasks` does so for many and keeps
the results in the store, `overall` averages and tests them, and `tables` presents them.
"""
