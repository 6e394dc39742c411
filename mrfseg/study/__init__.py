"""From files to files, for one scan or a whole study.

`plan` turns a command into jobs, `executor` runs them here or on a cluster, and `job` does one.
Every file goes through the `store`, which knows what mrfseg wrote; `results` decides what to redo.
"""
