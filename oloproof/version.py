"""The release number, in its own module so that any stage can import it."""

__version__ = "0.3.0"
