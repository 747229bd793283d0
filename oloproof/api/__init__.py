"""The public functions. Each only chains the stages below it.

`oloproof/__init__.py` imports a module of this package on first use. The modules are split by what they load, so that
`runs`, `history` and a cached comparison start without Polars.
"""
