"""The importers of test runners and benchmark harnesses."""
