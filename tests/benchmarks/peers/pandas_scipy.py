"""What a team would write for itself: pandas, and SciPy's percentile bootstrap with its default resamples."""

import sys

import numpy as np
import pandas as pd
from scipy import stats

before, after = (pd.read_csv(path, dtype={"case_id": str}) for path in sys.argv[1:3])
for frame in (before, after):
    frame["value"] = frame["score"].fillna(frame["passed"].astype(float))
for criterion, rows in before.merge(after, on=["case_id", "criterion"]).groupby("criterion"):
    change = (rows["value_y"] - rows["value_x"]).to_numpy()
    print(criterion, stats.bootstrap((change,), np.mean, method="percentile", batch=100, rng=0).confidence_interval)
