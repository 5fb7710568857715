"""tnvm's own file format, which holds any circuit exactly. docs/files.md defines it.

A file of any version must open in every later release: add a version rather than change one.
"""

FORMAT = "tnvm-circuit"
VERSION = 3
