"""From a run's rows to estimates: reduce trials, pair, bound missing values, summarize, and compute intervals."""
