"""From files to files, for one scan or a whole study.

`plan` turns a command into jobs, `executor` runs them here or on a cluster, `job` does one, and
`files` writes its result whole or not at all.
"""
