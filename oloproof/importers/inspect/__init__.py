"""The importer of Inspect's logs."""
