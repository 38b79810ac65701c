"""Reading histograms, and comparing them bin by bin."""

import json
import subprocess

import pytest
from harness import TESTS
from validation import SCIENCE, compare_files, validate, write_files

PLAIN = "low,high,count\n0,0.5,12\n0.5,1,1234\n1,1.5,7\n"
needs_science = pytest.mark.skipif(not SCIENCE.exists(), reason="needs the Python that scripts/wheels.sh sets up")


def results(done):
    return {name: entry["result"] for name, entry in done.histograms.items()}


def regular(bins, low=0, high=1, flow=False):
    return {"type": "regular", "lower": low, "upper": high, "bins": bins, "underflow": flow, "overflow": flow}


def uhi(*axes, **storage):
    return {"uhi_schema": 1, "axes": axes, "storage": {"type": "double"} | storage}


@pytest.mark.parametrize(
    "saved",
    [
        PLAIN.replace("\n", "\r\n").encode("utf-8-sig"),
        PLAIN.replace(",", "\t").encode("utf-16"),
        "Low;High;Count\n0;0,5;12\n0,5;1;1.234\n1;1,5;7\n",
        "sep=;\nlow;high;count\n0;0,5;12\n0,5;1;1\u202f234\n1;1,5;7",
        '"low","high","count"\n"0","0.5","12"\n"0.5","1","1,234"\n"1","1.5","7"\n',
        "Hits,,\nRun,17,\n,,\nr min [cm], r max [cm], Entries\n0, 0.5, 12\n\n0.5, 1, 1234\n1, 1.5, 7,\nTotal,,1253\n",
        "# made by a script\n# low high count\n0.0e+00  5.0e-01\t1.2e+01\n 0.5 1.0 1.234D+03\n1 1.5 7\n",
        "0,0.5,12\n0.5,1,1234\n1,1.5,7\n",
        ",bin,count,high,low\n0,3,7,1.5,1\n1,2,1234,1,0.5\n2,1,12,0.5,0\n",
        "low,high,count,remark\ncm,cm,[hits],-\n0,0.5,12,fine\n0.5,1,1234,see the log\n1,1.5,7,fine\n",
        "low,high,count\n0,np.float64(0.5),np.int64(12)\n0.5,1,tensor(1234.)\n1,1.5,array(7)\n",
        PLAIN + "1.5,2,0\nSource: the detector\n",
        json.dumps(uhi(regular(3, high=1.5), values=[12, 1234, 7])),
        json.dumps(uhi(regular(3, high=1.5, flow=True), index=[[3, 1, 2]], values=[7, 12, 1234])),
    ],
    ids=range(14),
)
def test_each_way_to_save_one_histogram(tmp_path, saved):
    assert results(compare_files(tmp_path, PLAIN, saved)) == {"h.csv": "identical"}
    (entry,) = compare_files(tmp_path, PLAIN.replace("1234", "1000"), saved).histograms.values()
    assert entry["why"].endswith("differs, most at 0.5 to 1: 1234 against 1000")


@pytest.mark.parametrize(
    ("text", "name", "place"),
    [
        ("bin,count\n0,5\n1,N\n", "", "1: 9 against 8"),
        ("5\nN\n", "", "1: 9 against 8"),
        ("pt,tracks\n0.5,5\n1.5,N\n", "", "1.5: 9 against 8"),
        ("pt,muons,pions\n0.5,5,5\n1.5,5,N\n", ": pions", "1.5: 9 against 8"),
        ("histogram,bin,count\na,0,5\nb,0,N\n", ": b", "0: 9 against 8"),
        ("quantity,centre,tracks\na,0,5\nb,0,N\n", ": b", "0: 9 against 8"),
        ("layer,count\nbarrel,5\nendcap,N\n", "", "endcap: 9 against 8"),
        ("barrel,5\nendcap,N\n", "", "endcap: 9 against 8"),
        ("x,y,count\n0,0,5\n0,1,N\n1,0,5\n", "", "0, 1: 9 against 8"),
        ("xlow,ylow,xhigh,yhigh,value\n0,2,1,3,5\n0,3,1,4,N\n", "", "0 to 1, 3 to 4: 9 against 8"),
        ("low,high,count\n0,1,5\n1,inf,N\n", "", "overflow: 9 against 8"),
        ("bin,count\nunderflow,N\n0,5\n", "", "underflow: 9 against 8"),
        ("eta,passed,total\n0,1,10\n1,5,N\n", "", "1: 5 of 9 against 5 of 8"),
        ("bin,count,error\n0,5,N\n", "", "0: 5 +- 9 against 5 +- 8"),
        ("bin,count,mean\n0,5,N\n", ": mean", "0: 9 against 8"),
        ("low,high,mean,entries\n0,1,N,5\n1,2,3,5\n", ": mean", "0 to 1: 9 against 8"),
        ("x,mean\n0,N\n4,3\n", "", "0: 9 against 8"),
        ("cut,count,note\ntrigger,N,\nvertex,5,3\nmuon,2,1\n", "", "trigger: 9 against 8"),
        ("name,bin,count\np_{T},0,5\n#eta,0,N\n# eta,1,1\n#seed,N\n", ": #eta", "0: 9 against 8"),
        (",0\n0,5\n1,N\n", "", "1: 9 against 8"),
        (",0\n0.5,5\n1.5,N\n", "", "1.5: 9 against 8"),
        (",0,1,2,3\n0,4,1,1,1\n1,N,2,1,1\n2,5,3,1,1\n", ": column 1", "1: 9 against 8"),
        ("name,count\n#1,5\n#2,N\nrest,1\n", ": #2", "0: 9 against 8"),
        ("cut,count\n#1,5\n#2,N\n", "", "#2: 9 against 8"),
        ("#1,5\n#2,N\nrest,1\n", "", "#2: 9 against 8"),
        ("#cut;count\n#1;5\n#2;N\n", "", "#2: 9 against 8"),
        ("cut count\nall 5\n#2 N\n", "", "#2: 9 against 8"),
        ("bin,count,mean\n0,5,np.float64(2.0)\n1,9,np.float64(N.0)\n", ": mean", "1: 9 against 8"),
        ("bin,count,mean\n0,5,2.0±0.1\n1,9,N.0±0.1\n", ": mean", "1: 9 against 8"),
        ("bin,count\n0,5 +/- N\n", "", "0: 5 +- 9 against 5 +- 8"),
        ("bin,count,mean\n0,5,2ms\n1,9,Nms\n", ": mean", "1: 9 against 8"),
        ("step,time\nload,2e1 µs\nfit,N µs\n", "", "fit: 9 against 8"),
        ("x,10GeV,20GeV\n0,1,N\n", ": 20GeV", "0: 9 against 8"),
        ("bin,count,variance\n0,5,-N\n", "", "0: 5 +- -3 against 5 +- -2.828427125"),
        ("4,1,1,1\n4,2,1,N\n", ": column 4", "1: 9 against 8"),
    ],
)
def test_each_layout_of_columns(tmp_path, text, name, place):
    done = compare_files(tmp_path, text.replace("N", "8"), text.replace("N", "9"))
    (changed,) = [entry for entry in done.histograms.values() if entry["result"] != "identical"]
    assert (done.status, changed["name"], changed["why"].partition("most at ")[2]) == (23, "h.csv" + name, place)


@pytest.mark.parametrize(
    ("content", "why"),
    [
        ("", "it is empty"),
        ("bin,count\n", "no rows with numbers"),
        ("bin;count\n0;1.234\n", 'line 2: 1.234 may or may not be in thousands; set decimal: "."'),
        ("bin\tcount\n0\t12\n1\t25.000\n", "line 3: 25.000 may or may not"),
        ("bin,count\n0,1\n1,n/a\n2,3\n", "line 3, column 2: 'n/a' is not a number"),
        ("bin,count\n0,1\n1,1,234\n2,3\n", "line 3 has 3 cells"),
        ("bin,count\n0,1\n0,2\n", "line 3 repeats the bin of line 2"),
        ("bin,count\n0,3ms\n1,2s\n", "line 3, column 2: '2s' has another unit"),
        ("bin,count,error\n0,3±1,2\n", "line 2 has a ±"),
        ("layer,count\nbarrel,n/a\nendcap,5\n", "line 2, column 2: 'n/a' is not a number"),
        ("low,high,count\n#REF!,1,0\n1,2,5\n", "line 2, column 1: '#REF!' is not a number"),
        ('bin,count\n0,"1\n', "line 2 opens a quote"),
        (b"PK\3\4\0", "save it as CSV"),
        (b"\x7fELF\0\0\0", "not a text file"),
        (b"root\0\0\0", "h.csv: "),
        ('{"a": 1}', "holds no histogram"),
        ('{"axes": [', "not valid JSON"),
        (json.dumps({"a": uhi(regular(3), values=[1, 2])}), "a: its 'values' are not 3 numbers"),
        (json.dumps(uhi(regular(3), index=[[3]], values=[1])), "fit its axes"),
        (json.dumps(uhi(regular(10**4), regular(10**4))), "more than 20,000,000 bins"),
        (json.dumps(uhi(regular(1)) | {"uhi_schema": 2}), "newer than 1"),
    ],
)
def test_what_cannot_be_read_is_never_passed(tmp_path, content, why):
    done = compare_files(tmp_path, PLAIN, content)
    assert (done.verdict, done.statuses()) == ((23, "failed"), ["passed", "did-not-run"])
    assert why in done.cells(build="new")[0]["why"]


ONE = uhi(regular(2), values=[1, 2])


@pytest.mark.parametrize(
    ("content", "name"),
    [
        ("bin,count,state\n0,5,ok\n1,9,sN\n", "h.csv: state"),
        ("bin,count,time\n0,5,2s\n1,9,Nms\n", "h.csv: time"),
        ("bin,count,mean\n0,5,1.0(N)\n", "h.csv: mean"),
        ("bin,count,note\n0,5,see N\n", "h.csv: note"),
        ("mean,N\n\n" + PLAIN, "h.csv: (title)"),
        ("bin,count\n-,uN\n0,5\n", "h.csv: (units)"),
        (PLAIN + "# 1.5,2,N\n", "h.csv: (comments)"),
        ("#N,5\n2,6\n3,7\n", "h.csv: (comments)"),
        ("a,b\nx,yN\nz,5\n", "h.csv: (title)"),
        (PLAIN + "Mean: N\n", "h.csv: (footer)"),
        (PLAIN + "Total,,N\n", "h.csv: (totals)"),
        (json.dumps({"a": ONE, "b": {"edges": [0, 1], "counts": ["N"]}}).replace('"N"', "N"), "h.csv: b/counts"),
        (json.dumps({"all": [ONE, {"axes": [], "state": "sN"}]}), "h.csv: all/1/state"),
    ],
)
def test_what_is_no_histogram_is_compared_as_text(tmp_path, content, name):
    old, new = content.replace("N", "8"), content.replace("N", "9")
    done = compare_files(tmp_path, old, new)
    assert (done.status, results(done)[name]) == (23, "changed")
    assert "compared as text" in done.histograms[name]["why"]
    assert compare_files(tmp_path, old, new, test="chi2").status == 24
    assert compare_files(tmp_path, old, new, ignore=name).status == 0
    same = compare_files(tmp_path, old, old)
    assert (same.status, name in results(same)) == (0, False)


def test_json_that_is_not_uhi_keeps_the_tolerance(tmp_path):
    old, new = ({"d/h.csv": PLAIN, "d/own.json": json.dumps({"counts": [1, count]})} for count in (100, 101))
    assert results(compare_files(tmp_path, old, new))["d/own.json: counts"] == "changed"
    assert compare_files(tmp_path, old, new, tolerance="2%").status == 0


@pytest.mark.parametrize(("name", "status"), [("more.dat", 24), ("plot.png", 0), ("run.log", 0)])
def test_other_files_in_a_folder(tmp_path, name, status):
    old, new = ({"d/h.csv": PLAIN, f"d/{name}": content} for content in (b"\0old", b"\0new"))
    done = compare_files(tmp_path, old, new)
    assert (done.status, name in done.markdown) == (status, bool(status))
    assert compare_files(tmp_path, old, old).status == 0


@pytest.mark.parametrize(
    ("content", "name"),
    [
        ("bin,count\n0,nan\n1,nan\n", "h.csv"),
        ("bin,count,mean\n0,5,nan\n1,9,NaN\n", "h.csv: mean"),
        ("bin,count,dose\n0,5,\n1,9,\n", "h.csv: dose"),
        ("bin,count,error\n0,5,nan\n1,9,nan\n", "h.csv"),
        ("name,bin,count\na,0,5\nb,0,inf\n", "h.csv: b"),
        (json.dumps(uhi(regular(2, flow=True), values=[0, float("nan"), None, 0])), "h.csv"),
        (json.dumps({"a": ONE, "b": [float("nan")] * 2}), "h.csv: b"),
    ],
)
def test_nan_on_both_sides_is_not_a_pass(tmp_path, content, name):
    done = compare_files(tmp_path, content, content)
    assert (done.status, results(done)[name], "NaN" in done.histograms[name]["why"]) == (24, "untested", True)


@pytest.mark.parametrize(
    ("old", "new", "result"),
    [
        ("bin,count\n0,0\n1,5\n", "bin,count\n0,\n1,5\n", "changed"),
        ("cut,count\nmuon,0\njet,5\n", "cut,count\nmuon,\njet,5\n", "changed"),
        ("cut,count\njet,5\nmuon,0\n", "cut,count\njet,5\nmuon,\n", "changed"),
        ("bin,mean\n0,nan\n1,5\n", "bin,mean\n0,\n1,5\n", "identical"),
        ("bin,count\n0,3ms\n", "bin,count\n0,3us\n", "changed"),
        ("bin,count\n0,3\n", "bin,count\n0,3k\n", "changed"),
        ("bin,count,error\n0,3,0.5\n", "bin,count\n0,3.0±0.5\n", "identical"),
    ],
)
def test_empty_cells_and_units(tmp_path, old, new, result):
    assert results(compare_files(tmp_path, old, new)) == {"h.csv": result}


def test_uncertainties_that_come_and_go(tmp_path):
    bare, with_errors = "bin,count\n0,4\n", "bin,count,error\n0,4,2\n"
    gone, come = compare_files(tmp_path, with_errors, bare), compare_files(tmp_path / "b", bare, with_errors)
    assert (gone.status, results(gone)["h.csv (uncertainties)"]) == (23, "missing")
    assert (come.status, results(come)["h.csv (uncertainties)"]) == (0, "added")


@pytest.mark.parametrize(
    ("table", "totals"),
    [
        ("name,bin,count\na,0,5\nb,1,7\n", "Total,,12\n"),
        ("name,bin,count\na,1,5\nb,1,7\n", "TOTAL,2,12\n"),
        ("name,count\na,5\nb,7\n", "Grand total,12\n"),
        ("layer,count\nbarrel,5\nendcap,7\n", "All,12\n"),
        ("bin,count,mean\n0,5,1.5\n1,7,2\n", "Sum:,12,\n"),
    ],
)
def test_a_row_of_totals_is_no_bin_and_no_histogram(tmp_path, table, totals):
    assert set(results(compare_files(tmp_path, table + totals, table)).values()) == {"identical"}
    within = compare_files(
        tmp_path, table + totals, (table + totals).replace(",7", ",8").replace("12", "13"), tolerance={"absolute": 1}
    )
    assert within.status == 0


def test_a_bin_or_histogram_may_be_named_total(tmp_path):
    for table in ("cut,count\na,1\nb,1\ntotal,N\n", "name,bin,count\na,0,1\ntotal,0,N\ntotal,1,1\n"):
        assert compare_files(tmp_path, table.replace("N", "8"), table.replace("N", "9")).status == 23


@pytest.mark.parametrize(("decimal", "number"), [(",", "1234"), (".", "1.234")])
def test_the_decimal_mark_can_be_given(tmp_path, decimal, number):
    done = compare_files(tmp_path, f"bin,count\n0,{number}e0\n", "bin;count\n0;1.234\n", decimal=decimal)
    assert results(done) == {"h.csv": "identical"}


@pytest.mark.parametrize(
    ("count", "settings", "status", "result"),
    [
        ("1234.0000001", {}, 0, "agrees"),
        ("1235", {}, 23, "changed"),
        ("1235", {"on_change": "warn"}, 0, "changed"),
        ("1245", {"tolerance": "1%"}, 0, "agrees"),
        ("1250", {"tolerance": 0.01}, 23, "changed"),
        ("1237", {"tolerance": {"absolute": 3}}, 0, "agrees"),
        ("1238", {"tolerance": {"absolute": 3}}, 23, "changed"),
        ("nan", {"tolerance": 0.5, "test": "chi2"}, 23, "changed"),
        ("inf", {"tolerance": 0.5}, 23, "changed"),
        ("1234.5", {"test": "chi2"}, 24, "untested"),
    ],
)
def test_tolerance(tmp_path, count, settings, status, result):
    done = compare_files(tmp_path, PLAIN, PLAIN.replace("1234", count), **settings)
    assert (done.status, results(done)) == (status, {"h.csv": result})


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("x,count\n-0.1,1\n0,2\n0.1,3\n", "x,count\n-0.1,1\n5.55e-17,2\n0.1,3\n", {"h.csv": "identical"}),
        ("x,count\n-0.1,1\n0,2\n0.1,3\n", "x,count\n-0.1,1\n0.01,2\n0.1,3\n", {"h.csv": "changed"}),
        ("x,dose\n0,1\n", "x,flux,dose\n0,2,1\n", {"h.csv: flux": "added", "h.csv: dose": "identical"}),
        ("x,flux,dose\n0,2,1\n", "x,dose\n0,1\n", {"h.csv: flux": "missing", "h.csv": "identical"}),
        ("x,a,b\n0,1,2\n", "X,A,B\n0,1,2\n", {"h.csv: A": "identical", "h.csv: B": "identical"}),
        ("x,cpu\n0,1\n", "x,gpu\n0,1\n", {"h.csv": "identical"}),
    ],
)
def test_what_is_the_same_bin_and_histogram(tmp_path, old, new, expected):
    assert results(compare_files(tmp_path, old, new)) == expected


@pytest.mark.parametrize(("old", "new", "status"), [((1, 2), (2, 1), 0), ((100, 200), (-100, -200), 24)])
def test_only_few_entries_excuse_a_histogram_from_its_test(tmp_path, old, new, status):
    old, new = ({"same.csv": PLAIN, "h.csv": f"bin,count\n0,{a}\n1,{b}\n"} for a, b in (old, new))
    done = compare_files(tmp_path, old, new, test="chi2")
    assert (done.status, results(done)["h.csv"]) == (status, "untested")


def test_results_need_something_to_be_compared_with(tmp_path):
    write_files(tmp_path, {"new/a.csv": PLAIN, "new/b.csv": PLAIN})
    lone = {"run": ["cp", "-R", "{build}/.", "{out}"], "builds": "new", "histograms": ["*.csv"]}
    for workflow in (lone, {"run": ["true"], "builds": "new", "throughput": {"repeats": 2}}):
        done = validate(tmp_path, {"workflows": {"w": workflow}})
        assert (done.status, done.titles("unchecked")) == (24, ["Not compared, as no earlier build has this workflow"])
    done = validate(
        tmp_path, {"workflows": {"cpu": lone, "gpu": lone | {"histograms": "a.csv", "compare_with": "cpu"}}}
    )
    assert (done.status, done.titles("partial")) == (0, ["1 of 2 histograms written by the other workflow alone"])
    done = validate(tmp_path, {"workflows": {"cpu": lone | {"builds": "old"}, "gpu": lone | {"compare_with": "cpu"}}})
    assert done.status == 125 and "compared in the last build" in done.errors


def test_a_change_that_shifts_one_of_thousands(tmp_path):
    def files(shift, dent):
        made = {f"layer{i // 100}/h{i}.csv": "bin,count\n0,10\n1,50\n2,10\n" for i in range(3000)}
        made["layer7/h777.csv"] = f"bin,count\n{shift},10\n{shift + 1},50\n{shift + 2},10\n"
        made["layer1/h100.csv"] = f"bin,count\n0,10\n1,{50 - dent}\n2,10\n"
        return made | {"layer0/notes.txt": "no histogram", "layer0/time.csv": f"bin,count\n0,{shift}\n"}

    old = files(0, 0) | {"layer0/gone.csv": PLAIN, "layer0/rebinned.csv": PLAIN}
    new = files(1, 1) | {"layer0/added.csv": PLAIN, "layer0/rebinned.csv": "low,high,count\n0,1.5,1253\n"}
    done = compare_files(tmp_path, old, new, ignore="*/time.csv")
    assert list(results(done).items())[:6] == [
        ("layer0/gone.csv", "missing"),
        ("layer0/rebinned.csv", "changed"),
        ("layer7/h777.csv", "changed"),
        ("layer1/h100.csv", "changed"),
        ("layer0/added.csv", "added"),
        ("layer0/h0.csv", "identical"),
    ]
    assert (done.verdict, done.titles("broken")) == ((23, "failed"), ["4 of 3,003 histograms changed"])


@pytest.mark.parametrize(
    ("old", "new", "status", "effect"),
    [(101, 102, 0, None), (101, 110, 23, "broken"), (110, 110, 0, "standing"), (110, 100, 0, "fixed")],
)
def test_cpu_against_gpu(tmp_path, old, new, status, effect):
    for name, count in (("old", old), ("new", new)):
        both = "name,bin,count\nz,0,%d\n"
        write_files(tmp_path / name, {"cpu.csv": both % 100, "gpu.csv": both % count + "warps,0,1\n"})
    workflows = {
        side: {
            "run": ["cp", f"{{build}}/{side}.csv", "{out}"],
            "histograms": {"files": f"{side}.csv", "tolerance": 0.2},
        }
        for side in ("cpu", "gpu")
    }
    workflows["gpu"]["compare_with"] = {"workflow": "cpu", "tolerance": "3%"}
    done = validate(tmp_path, {"workflows": workflows})
    effects = {statement["effect"] for statement in done.summary["statements"]} - {"agreed"}
    assert (done.status, effects) == (status, {effect, "partial"} - {None})
    assert done.titles("partial") == ["1 of 2 histograms written by this workflow alone"]


def run_science(script, folder):
    done = subprocess.run([SCIENCE, TESTS / "science" / script], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@needs_science
def test_what_boost_histogram_writes(tmp_path):
    """Each kind is dense in one build and sparse in the other, with and without one more entry."""
    names = run_science("write_uhi.py", tmp_path)
    expected = {f"h.json: {form}/{name}": form for name in names for form in ("identical", "changed")}
    assert results(compare_files(tmp_path, {}, {})) == expected


@needs_science
def test_what_root_writes(tmp_path):
    """ROOT's own figures for each histogram, as UHI JSON, against what is read from its file."""
    figures, file = ((TESTS / "science" / name).read_bytes() for name in ("from_root.json", "from_root.root"))
    done = compare_files(tmp_path, {"h.json": figures}, {"a: b.root": file}, tolerance=1e-6)
    assert (done.status, len(done.histograms)) == (0, len(json.loads(figures)))
    assert set(results(done).values()) <= {"identical", "agrees"}


@needs_science
def test_other_objects_of_a_root_file_are_compared_by_digest(tmp_path):
    script = """
import numpy, pathlib, uproot
for build, y in ("old", 1.0), ("new", 2.0):
    pathlib.Path(build).mkdir()
    with uproot.recreate(f"{build}/h.root") as file:
        file["histogram"] = numpy.histogram([1, 2])
        file["same"] = uproot.as_TGraph({"x": numpy.zeros(1), "y": numpy.ones(1)})
        file["moved"] = uproot.as_TGraph({"x": numpy.zeros(1), "y": numpy.full(1, y)})
        file["label"] = build
"""
    subprocess.run([SCIENCE, "-c", script], cwd=tmp_path, check=True)
    assert results(compare_files(tmp_path, {}, {})) == {"h.root: moved": "changed", "h.root: histogram": "identical"}


@needs_science
def test_a_root_file_that_is_cut_off(tmp_path):
    file = (TESTS / "science/from_root.root").read_bytes()
    assert "uproot cannot read it" in compare_files(tmp_path, {"h.root": file}, {"h.root": file[:900]}).output


def test_root_files_without_the_extra(tmp_path):
    workflow = {"run": ["cp", str(TESTS / "science/from_root.root"), "{out}"], "histograms": "*.root"}
    done = validate(tmp_path, {"workflows": {"w": workflow}}, environment={"GPUTALLY_PYTHON": "/absent/python"})
    assert (done.status, "gputally[root]" in done.markdown) == (24, True)
