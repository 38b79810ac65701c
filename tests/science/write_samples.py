"""Writes pairs of independent samples of the shapes that upset tests: thin tails, weights and unequal sizes."""

import json

import numpy
from uhi_values import histogram, means, write

random = numpy.random.default_rng(2)
EDGES = numpy.linspace(0, 12, 61)


def counts(size, shift):
    return histogram(values=numpy.histogram(random.exponential(1 + shift, size), EDGES)[0])


def sparse_2d(size, shift):
    return histogram(values=numpy.histogram2d(*random.normal(6 + shift, 1.5, (2, size)), EDGES[::3])[0])


def weighted(size, shift):
    places = random.uniform(0, 12, size)
    weights = numpy.exp(-places / (2 + 4 * shift)) * random.uniform(0.5, 1.5, size)
    sums = [numpy.histogram(places, EDGES, weights=each)[0] for each in (weights, weights**2)]
    return histogram("weighted", values=sums[0], variances=sums[1])


def efficiency(size, shift):
    total = random.poisson(size / 60, 60)
    return histogram(
        "efficiency", passed=random.binomial(total, 1 - numpy.exp(-EDGES[1:] / (1 + 2 * shift))), total=total
    )


def profile(size, shift):
    return means([random.normal(shift, 1, size // 100) for _ in range(20)])


pairs, kinds = {}, [counts, sparse_2d, weighted, efficiency, profile]
for kind in kinds:
    pairs |= {f"{kind.__name__}/same{i}": (kind(2000, 0), kind(8000, 0)) for i in range(500)}
    pairs[f"{kind.__name__}/shifted"] = kind(2000, 0), kind(8000, 0.6)
write(pairs)
print(json.dumps([kind.__name__ for kind in kinds]))
