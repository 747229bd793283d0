"""The importer of Braintrust's experiments."""
