"""From files to files, for one scan or a whole study.

`plan` turns a command into jobs, `executor` runs them here or on a cluster, `work` does one,
`earlier` decides about a result that is already there, and `files` writes whole or not at all.
"""
