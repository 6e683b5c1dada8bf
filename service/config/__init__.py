"""From files and flags to a `Plan`.

`sources` merges them, and `short` expands the short form to the Collector's. `reader` has pydantic
check each block, with its `references` filled in. `load` wires the blocks under the `policy`.
"""
