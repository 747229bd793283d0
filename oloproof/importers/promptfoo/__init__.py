"""The importer of promptfoo's output."""
