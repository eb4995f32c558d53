"""Completed copies by R's mice, where it is installed."""

import numpy as np
import pandas as pd

from . import r_peers

_SCRIPT = """
suppressMessages(library(mice))
for (path in commandArgs(TRUE)) {{
  d <- read.csv(path)
  for (at in c({factors})) d[[at]] <- factor(d[[at]])
  seconds <- system.time(
    made <- suppressWarnings(mice(d, m = {copies}, method = {method}, printFlag = FALSE, seed = 1))
  )[3]
  long <- complete(made, "long")[names(d)]
  numbers <- sapply(long, function(column) as.numeric(as.character(column)))
  cat(seconds, ifelse(is.na(numbers), "nan", numbers), "\\n")
}}
"""


def mice_copies(frames, copies, method=None):
    """For each of some frames with the same columns, its copies and mice's own seconds; or None."""
    labels = {
        name: column.astype("category").cat.categories
        for name, column in pd.concat(frames).items()
        if column.dtype.kind not in "iuf"
    }
    coded = [
        one.assign(
            **{
                n: pd.Series(own.get_indexer(one[n]), one.index).replace(-1, np.nan)
                for n, own in labels.items()
            }
        )
        for one in frames
    ]
    factors = ", ".join(str(1 + frames[0].columns.get_loc(name)) for name in labels)
    script = _SCRIPT.format(
        factors=factors, copies=copies, method=f'"{method}"' if method else "NULL"
    )
    if (printed := r_peers.run(script, coded, "mice")) is None:
        return None
    found = []
    for frame, (seconds, *numbers) in zip(frames, printed, strict=True):
        made = []
        for values in np.reshape(numbers, (frame.shape[1], copies, -1)).transpose(1, 2, 0):
            copy = pd.DataFrame(values, frame.index, frame.columns)
            for name, own in labels.items():
                copy[name] = pd.Categorical.from_codes(copy[name].fillna(-1).astype(int), own)
            made.append(copy)
        found.append((made, seconds))
    return found
