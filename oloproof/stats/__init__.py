"""Arrow arrays in, numbers out: the interval, agreement and power."""
