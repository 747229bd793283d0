"""The questions and answers of cases, read from a run's original export. They are never stored."""
