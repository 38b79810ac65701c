"""Writes each kind of axis and storage with boost-histogram and uhi."""

import json

import boost_histogram as bh
import uhi.io
import uhi.io.json
from uhi_values import write

AXES = {
    "regular": ([bh.axis.Regular(4, 0, 2)], [[0, 1, 1, 5]]),
    "logarithmic": ([bh.axis.Regular(4, 1, 100, transform=bh.axis.transform.log)], [[2, 2, 50, 0.5]]),
    "circular": ([bh.axis.Regular(4, 0, 2, circular=True)], [[0, 1, 1, 5]]),
    "categories": ([bh.axis.StrCategory(["a", "b"])], [["a", "b", "b", "c"]]),
    "three": (
        [bh.axis.Integer(0, 3), bh.axis.Boolean(), bh.axis.IntCategory([4, 5])],
        [[0, 2, 2, 1], [0, 1, 1, 0], [4, 5, 5, 5]],
    ),
}
STORAGES = ["Int64", "Double", "Weight", "Mean", "WeightedMean"]


def filled(axes, places, storage, count):
    histogram = bh.Histogram(*axes, storage=getattr(bh.storage, storage)())
    extras = {"weight": [1, 2, 3, 4][:count]} if "Weight" in storage else {}
    extras |= {"sample": [5, 6, 7, 8][:count]} if "Mean" in storage else {}
    return histogram.fill(*(each[:count] for each in places), **extras)._to_uhi_()


kinds = {f"{name}-{storage}": (*axes, storage) for name, axes in AXES.items() for storage in STORAGES}
pairs = {
    f"{form}/{name}": (filled(*kind, 3), uhi.io.to_sparse(filled(*kind, count)))
    for name, kind in kinds.items()
    for form, count in (("identical", 3), ("changed", 4))
}
write(pairs, uhi.io.json.default)
print(json.dumps(list(kinds)))
