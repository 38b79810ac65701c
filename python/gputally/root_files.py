"""Turns the histograms of a ROOT file into UHI JSON, for `gputally validate`. It needs the extra `gputally[root]`.

usage: python -m gputally.root_files FILE.root OUTPUT.json
"""

import hashlib
import json
import re
import sys
from typing import Any

import numpy
import uproot

Json = dict[str, Any]
WANTED = re.compile(r"TH[123][CSILFD]|TProfile([23]D)?|TEfficiency")
# Folders, event data and labels. Any other object is compared by a digest of its bytes.
PASSED_OVER = re.compile(r"TDirectory(File)?|TTree|TNtupleD?|.*RNTuple|TNamed|TObjString|TProcessID")


def axis_of(axis: Any) -> Json:
    metadata = {"label": str(axis.member("fTitle"))}
    labels = axis.labels()
    if labels is not None and len(set(labels)) == len(labels) == len(axis):
        categories = ["(underflow)", *map(str, labels)]
        return {"type": "category_str", "categories": categories, "flow": True, "metadata": metadata}
    edges = axis.edges().tolist()
    return {"type": "variable", "edges": edges, "underflow": True, "overflow": True, "metadata": metadata}


def axes_of(histogram: Any) -> list[Json]:
    dimensions = int(match[0]) if (match := re.search("[123]", histogram.classname)) else 1
    return [axis_of(histogram.member(f"f{name}axis")) for name in "XYZ"[:dimensions]]


def profile_storage(profile: Any) -> Json:
    """From ROOT's own sums, as uproot works out means for 1D profiles only. ROOT's first axis runs fastest."""
    shape = [len(axis.get("edges") or axis["categories"]) + 1 for axis in axes_of(profile)]

    def sums(array: Any) -> Any:
        return numpy.asarray(array, dtype=float).reshape(shape[::-1]).T

    weights = sums(profile.member("fBinEntries"))
    squares = sums(profile.member("fBinSumw2")) if len(profile.member("fBinSumw2")) else weights
    with numpy.errstate(all="ignore"):
        means = sums(profile.base(uproot.models.TArray.Model_TArray)[0]) / weights
        spread = numpy.maximum(sums(profile.member("fSumw2")) / weights - means**2, 0)
        variances = spread / (1 - squares / weights**2)
    return {
        "type": "weighted_mean",
        "sum_of_weights": weights.tolist(),
        "sum_of_weights_squared": squares.tolist(),
        "values": numpy.where(weights != 0, means, 0).tolist(),
        "variances": variances.tolist(),
    }


def convert(item: Any) -> Json:
    storage: Json
    if item.classname == "TEfficiency":
        passed, item = item.member("fPassedHistogram"), item.member("fTotalHistogram")
        storage = {"type": "efficiency", "passed": passed.values(True).tolist(), "total": item.values(True).tolist()}
    elif item.classname.startswith("TProfile"):
        storage = profile_storage(item)
    elif item.weighted:
        storage = {"type": "weighted", "values": item.values(True).tolist(), "variances": item.variances(True).tolist()}
    else:
        storage = {"type": "double", "values": item.values(True).tolist()}
    return {"uhi_schema": 1, "axes": axes_of(item), "storage": storage}


def digest_of(key: Any) -> str:
    chunk, _ = key.get_uncompressed_chunk_cursor()
    return f"{key.fClassName} with the digest {hashlib.sha256(chunk.raw_data).hexdigest()[:16]}"


def main(source: str, output: str) -> None:
    # As an open file, or uproot would take a colon in the path for an object's name, or for a URL.
    with open(source, "rb") as stream, uproot.open(stream, object_cache=None) as file:
        contents: dict[str, Json | str] = {}
        for name in dict.fromkeys(file.keys(cycle=False)):
            key = file.key(name)
            if WANTED.fullmatch(key.fClassName):
                contents[name] = convert(file[name])
            elif not PASSED_OVER.fullmatch(key.fClassName):
                contents[name] = digest_of(key)
    with open(output, "w") as out:
        json.dump(contents, out)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    try:
        main(*sys.argv[1:])
    except Exception as error:  # uproot raises many kinds for a damaged file
        sys.exit(f"uproot cannot read it: {type(error).__name__}: {' '.join(str(error).split())[:400]}")
