"""The command line. Each command parses its arguments, calls the API, prints the result and returns an exit code.

Help must start quickly, so these modules import nothing that loads NumPy or Polars until a command runs.
"""
