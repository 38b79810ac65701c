"""What the scripts here share. They run in a Python that has SciPy, and write into the folders old and new."""

import json
from pathlib import Path

import numpy


def histogram(kind="double", **arrays):
    shape = numpy.shape(next(iter(arrays.values())))
    axes = [{"type": "regular", "lower": 0, "upper": bins, "bins": bins} for bins in shape]
    return {
        "axes": axes,
        "storage": {"type": kind} | {key: numpy.asarray(each).tolist() for key, each in arrays.items()},
    }


def means(samples):
    return histogram(
        "mean",
        values=[sample.mean() for sample in samples],
        variances=[sample.var(ddof=1) for sample in samples],
        counts=[len(sample) for sample in samples],
    )


def write(pairs, default=None):
    for side, name in enumerate(("old", "new")):
        Path(name).mkdir(exist_ok=True)
        Path(name, "h.json").write_text(json.dumps({key: pair[side] for key, pair in pairs.items()}, default=default))
