"""The importer of lm-eval's samples."""
