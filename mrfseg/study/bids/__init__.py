"""mrfseg as a BIDS app.

`dataset` finds the scans, `jobs` gives each its mask, its channels and its name, and `derivative`
writes the results as a dataset of their own.
"""
