"""Score files, label sheets and tools' exports in; checked rows out."""
