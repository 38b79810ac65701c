"""Made from_root.root, and from_root.json with ROOT's own figures for it. It needs ROOT, so tests do not run it."""

import itertools
import json
import random
from array import array
from pathlib import Path

import ROOT

random.seed(3)
file = ROOT.TFile("from_root.root", "recreate")
file.mkdir("tracks").cd()
kinds = {
    "counts": ROOT.TH1F("counts", ";pT", 3, array("d", [0, 0.1, 0.5, 1])),
    "weighted": ROOT.TH2D("weighted", "", 2, 0, 1, 3, 0, 1),
    "cube": ROOT.TH3I("cube", "", 1, 0, 1, 2, 0, 1, 3, 0, 1),
    "profile": ROOT.TProfile("profile", "", 3, 0, 1),
    "profile2": ROOT.TProfile2D("profile2", "", 2, 0, 1, 3, 0, 1),
    "efficiency": ROOT.TEfficiency("efficiency", "", 3, 0, 1),
    "efficiency2": ROOT.TEfficiency("efficiency2", "", 2, 0, 1, 3, 0, 1),
}
for number in range(600):
    x, y, z = (random.uniform(-0.2, 1.2) for _ in range(3))
    fills = [(x,), (x, y, 2 + z), (x, y, z), (x, y, 2 + z), (x, y, z), (z < x, x), (z < x, x, y)]
    for item, values in zip(kinds.values(), fills, strict=True):
        item.Fill(*values)
    if number == 300:
        file.Write()  # an earlier cycle of each
ROOT.TNamed("remark", "no histogram").Write()
file.Write()


def figures(name, item):
    shape = item.GetTotalHistogram() if "efficiency" in name else item
    axes = [shape.GetXaxis(), shape.GetYaxis(), shape.GetZaxis()][: shape.GetDimension()]
    bins = [shape.GetBin(*place) for place in itertools.product(*(range(axis.GetNbins() + 2) for axis in axes))]

    def each(function):
        return [float(f"{function(index):.8g}") for index in bins]

    storage = {
        "type": "weighted",
        "values": each(shape.GetBinContent),
        "variances": each(lambda i: shape.GetBinError(i) ** 2),
    }
    if "efficiency" in name:
        storage = {
            "type": "efficiency",
            "passed": each(item.GetPassedHistogram().GetBinContent),
            "total": storage["values"],
        }
    if "profile" in name:
        storage |= {"type": "mean", "counts": each(item.GetBinEffectiveEntries)}
    edges = [[axis.GetBinLowEdge(i + 1) for i in range(axis.GetNbins() + 1)] for axis in axes]
    return {
        "axes": [{"type": "variable", "edges": row, "underflow": True, "overflow": True} for row in edges],
        "storage": storage,
    }


lines = [f'"tracks/{name}": {json.dumps(figures(name, item))}' for name, item in kinds.items()]
Path("from_root.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
file.Close()
