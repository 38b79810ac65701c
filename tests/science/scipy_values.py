"""Writes pairs of histograms, and prints what SciPy makes of them."""

import json

import numpy
from scipy import stats
from uhi_values import histogram, means, write

random = numpy.random.default_rng(1)
pairs, chi2, ks = {}, {}, {}


def contingency(table):
    result = stats.chi2_contingency(table, correction=False)
    return {"statistic": result.statistic, "freedom": int(result.dof), "p": result.pvalue}


def summed(statistic, freedom):
    return {"statistic": statistic, "freedom": freedom, "p": stats.chi2.sf(statistic, freedom)}


for bins in (2, 3, 10, 100, 5000):
    for tilt in (0, 0.02, 0.1, 0.3, 1):
        name, slope = f"{bins}-{tilt}", 1 + tilt * numpy.linspace(0, 1, bins)
        a, b = random.poisson(100, bins), random.poisson(300 * slope)
        pairs[name] = histogram(values=a), histogram(values=b)
        chi2[name] = contingency([a, b])
        weighted = [
            histogram("weighted", values=w * each, variances=w * w * each) for each, w in ((a, 0.37), (b, 12.5))
        ]
        pairs[f"weighted-{name}"], chi2[f"weighted-{name}"] = weighted, chi2[name]
        distance = stats.ks_2samp(*(numpy.repeat(range(bins), each) for each in (a, b)), method="asymp").statistic
        size = a.sum() * b.sum() / (a.sum() + b.sum())
        ks[name] = {"statistic": distance, "p": stats.kstwobign.sf(distance * size**0.5)}

        passed = random.binomial(a, 0.4), random.binomial(b, 0.4 * slope**0.5)
        pairs[f"efficiency-{name}"] = [
            histogram("efficiency", passed=k, total=n) for k, n in zip(passed, (a, b), strict=True)
        ]
        if bins <= 100:
            terms = [contingency([[k, n - k], [j, m - j]]) for k, j, n, m in zip(*passed, a, b, strict=True)]
            chi2[f"efficiency-{name}"] = summed(sum(term["statistic"] for term in terms), bins)

            samples = [random.normal(1, 1, 12) for _ in slope], [random.normal(mean, 2, 40) for mean in slope]
            pairs[f"means-{name}"] = means(samples[0]), means(samples[1])
            welch = [stats.ttest_ind(*pair, equal_var=False).pvalue for pair in zip(*samples, strict=True)]
            chi2[f"means-{name}"] = summed(stats.combine_pvalues(welch).statistic, 2 * bins)

a, b = random.poisson(50, (2, 6, 7))
pairs["2d"] = histogram(values=a), histogram(values=b)
chi2["2d"] = ks["2d"] = contingency([a.ravel(), b.ravel()])
pairs["pooled"] = histogram(values=[1, 0, 2, 9, 40, 30, 1, 0]), histogram(values=[0, 3, 1, 8, 25, 45, 0, 1])
chi2["pooled"] = contingency([[12, 40, 31], [12, 25, 46]])
write(pairs)


def interval(logarithms):
    return numpy.exp(stats.ttest_1samp(logarithms, 0).confidence_interval(0.95)).tolist()


throughput = []
for repeats in (2, 3, 12):
    old, new = random.normal(1000, 30, (2, repeats)).round(2)
    rates = {"old": old.tolist(), "new": new.tolist()}
    throughput.append(rates | {"rate": interval(numpy.log(new)), "ratio": interval(numpy.log(new / old))})

print(json.dumps({"chi2": chi2, "ks": ks, "throughput": throughput}))
