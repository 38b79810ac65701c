"""The tests for independent samples and the intervals of throughput, against SciPy."""

import pytest
from test_histograms import needs_science, run_science
from test_validate_running import measure
from validation import compare_files

pytestmark = needs_science


@pytest.mark.parametrize("test", ["chi2", "ks"])
def test_values_equal_scipys(tmp_path, test):
    expected = run_science("scipy_values.py", tmp_path)[test]
    histograms = compare_files(tmp_path, {}, {}, test=test).histograms
    assert len(expected) > 20
    for name, figures in expected.items():
        entry = histograms[f"h.json: {name}"]
        assert {key: entry[key] for key in figures} == pytest.approx(figures, rel=2e-5, abs=1e-300), name


def test_intervals_equal_scipys(tmp_path):
    for number, case in enumerate(run_science("scipy_values.py", tmp_path)["throughput"]):
        done = measure(tmp_path / str(number), [1, *case["old"]], [1, *case["new"]])
        new = done.summary["throughput"][0]["builds"][1]
        for interval in ("rate", "ratio"):
            assert [new[interval]["low"], new[interval]["high"]] == pytest.approx(case[interval], rel=2e-5)


@pytest.mark.parametrize("test", ["chi2", "ks"])
def test_thousands_of_samples_raise_no_false_alarm(tmp_path, test):
    """Only those whose names say so come from different distributions."""
    kinds = run_science("write_samples.py", tmp_path)
    histograms = compare_files(tmp_path, {}, {}, test=test).histograms
    changed = {name for name, entry in histograms.items() if entry["result"] == "changed"}
    assert changed == {f"h.json: {kind}/shifted" for kind in kinds}
    for kind in kinds:
        chances = [entry["p"] for name, entry in histograms.items() if f" {kind}/same" in name]
        assert len(chances) == 500
        assert sum(chance < 0.05 for chance in chances) < 45, kind
