"""summary.md and index.html."""

import json
import re
import sys
from urllib.parse import unquote, urlparse

import pytest
from browser import Page
from stand_ins import WHEELS
from test_histograms import PLAIN, regular, uhi
from test_validate import APP, CLEAN, LEAKY, programs, source
from validation import compare_files, validate, write_files

sys.path.append(str(WHEELS))
HOSTILE = "<img src=x> `@someone` | [a](b) \x1b[31m../é"


def histograms(count):
    categories = {"type": "category_str", "categories": ["barrel", HOSTILE]}
    return json.dumps(
        {
            "plain": uhi(regular(3, flow=True), values=[1, 5, count, 0, 2]),
            "fine": uhi(regular(1000), values=[count] * 1000),
            "labelled": uhi(categories, values=[count, float("nan")]),
            "map": uhi(regular(2), categories, values=[[1, count], [0, -3]]),
            "efficiency": uhi(regular(2), type="efficiency", passed=[count, 0], total=[20, 0]),
            "means": uhi(regular(2), type="mean", values=[count, 0], variances=[1, 0], counts=[5, 0]),
            "empty": uhi(regular(2)),
            "number": uhi(values=count),
            f"only {count}": uhi(regular(2), values=[1, 2]),
        }
    )


@pytest.fixture
def eventful(tmp_path):
    programs(tmp_path, old=CLEAN, new=LEAKY)
    write_files(tmp_path, {"old/h.json": histograms(10), "new/h.json": histograms(12)})
    workflows = {
        HOSTILE: {
            "steps": [["{build}/app"], ["cp", "{build}/h.json", "{out}"]],
            "checks": ["leaks", "profile"],
            "histograms": "h.json",
            "throughput": {"repeats": 2},
        },
        "crash": {"run": "printf '%s\\n```\\n\\377' {dataset}; false"},
    }
    builds = {"old": "old", HOSTILE: "new"}
    return validate(tmp_path, {"builds": builds, "datasets": {HOSTILE: {"value": HOSTILE}}, "workflows": workflows})


@pytest.mark.parametrize(("width", "scheme"), [(1280, "light"), (380, "dark")])
def test_the_page(browser, eventful, width, scheme):
    page = Page(browser, eventful.folder / "index.html", width, scheme)
    page.unfold()
    assert page.texts("h1") == ["GPU validation: failed"]
    assert page.texts(".histogram h3")[0] == "missingh.json: only 10"
    assert page.texts(".histogram h3")[-1] == "identicalh.json: empty"
    assert [len(page.all(each)) for each in (".ratio", ".maps svg", ".throughput circle", "img")] == [6, 3, 4, 0]
    assert page.value("document.documentElement.scrollWidth") <= width
    links = [(link.text, urlparse(link.get_attribute("href"))) for link in page.all(".marks a")]
    assert {name for name, _ in links} == {"report", "profile", "trace", "plots", "plot", "log"}
    for _, url in links:
        with open(unquote(url.path), "rb") as file:
            assert file.read()
        assert not url.path.endswith("index.html") or page.all(f"#{url.fragment}")
    assert page.trouble() == []


def test_searching_many_histograms(browser, tmp_path):
    files = {f"layer{i % 7}/h{i}.csv": PLAIN for i in range(700)}
    page = Page(browser, compare_files(tmp_path, files, files).folder / "index.html")
    assert len(page.all(".histogram")) == 12
    page.all(".comparison input[type=search]")[0].send_keys("h699")
    page.all(".comparison input[type=checkbox]")[0].click()
    page.settle()
    assert (page.texts(".histogram h3"), len(page.all(".outline")), page.trouble()) == (
        ["identicallayer6/h699.csv"],
        2,
        [],
    )


def test_users_text_stays_text(eventful):
    tokens = pytest.importorskip("markdown_it").MarkdownIt().enable("table").parse(eventful.markdown)
    inline = [child for token in tokens for child in token.children or []]
    assert {child.type for child in inline} == {"text", "code_inline", "strong_open", "strong_close"}
    assert not [child for child in inline if child.type == "text" and re.search("someone|img", child.content)]
    assert sum(token.type == "td_open" for token in tokens) == 5 * 4
    assert "\x1b" not in eventful.markdown + eventful.output + eventful.errors
    assert sorted(file.name for file in eventful.folder.parent.iterdir()) == [
        "new",
        "old",
        "results",
        "validation.yaml",
    ]


def test_a_large_summary_fits_a_comment(tmp_path):
    settings = programs(tmp_path, old=LEAKY, new=source(main="block = acc_malloc(16);\n" * 1500))
    datasets = {f"{number} {'long name ' * 9}": {"value": number} for number in range(150)}
    workflows = {"leaky": APP | {"datasets": next(iter(datasets))}, "idle": APP | {"gpu": True}}
    done = validate(tmp_path, settings | {"datasets": datasets, "workflows": workflows})
    text = done.markdown
    assert len(text.encode()) < 65536
    assert text.count("**New: leak**") + int(re.search(r"And (\d+) more", text)[1]) == 1500
    assert "**Fixed: leak**" in text and "no GPU**" in text
    assert text.count("| `leaks` |") + int(re.search(r"has (\d+) more rows", text)[1]) == 151
