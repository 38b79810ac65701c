"""summary.md and index.html."""

import json
import re
import sys
from urllib.parse import unquote, urljoin, urlparse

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


def links_in(markdown):
    """Each link's text and address, as a Markdown reader finds them."""
    tokens = pytest.importorskip("markdown_it").MarkdownIt().enable("table").parse(markdown)
    inline = [child for token in tokens for child in token.children or []]
    return [(inline[i + 1].content, each.attrs["href"]) for i, each in enumerate(inline) if each.type == "link_open"]


def validate_builds(folder, files, *options):
    """Compares the file h.json of each build."""
    write_files(folder, {f"{build}/h.json": json.dumps(content) for build, content in files.items()})
    workflow = {"run": ["cp", "{build}/h.json", "{out}"], "histograms": "h.json"}
    return validate(folder, {"builds": {build: build for build in files}, "workflows": {"w": workflow}}, *options)


def counts(*values):
    return uhi(regular(len(values)), values=list(values))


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
    markup = {"text", "code_inline", "strong_open", "strong_close", "link_open", "link_close"}
    assert {child.type for child in inline} == markup
    assert all(href.startswith(("cells/", "index.html")) for _, href in links_in(eventful.markdown))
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


def test_the_summarys_links_work_in_a_copy_of_the_folder(eventful, tmp_path):
    markdown = eventful.markdown
    copy = eventful.folder.rename(tmp_path / "published")
    links = links_in(markdown)
    assert {name for name, _ in links} == {
        "All results and plots",
        "report",
        "profile",
        "trace",
        "plots",
        "plot",
        "log",
    }
    for _, href in links:
        assert "+" not in href
        with open(unquote(urlparse(urljoin((copy / "summary.md").as_uri(), href)).path), "rb") as file:
            assert file.read()
    (statement,) = [line for line in markdown.splitlines() if "**New: leak**" in line]
    report = unquote(dict(links_in(statement))["report"])
    assert report.endswith("/leaks/report.html") and not report.startswith("cells/old/")


@pytest.mark.parametrize(
    ("given", "base"),
    [
        ("https://ci.invalid/pr/7", "https://ci.invalid/pr/7/"),
        ("http://ci.invalid:8080/a%20b/", "http://ci.invalid:8080/a%20b/"),
        ("https://ci.invalid/a) |<b>&copy;\né", "https://ci.invalid/a%29%20%7C%3Cb%3E&copy;%0A%C3%A9/"),
    ],
)
def test_links_for_a_comment(tmp_path, given, base):
    files = {"old": counts(1, 2), "new": counts(1, 3)}
    relative = links_in(validate_builds(tmp_path, files).markdown)
    assert ("plots", "index.html#comparison-0") in relative
    done = validate_builds(tmp_path, files, "--base-url", given)
    assert links_in(done.markdown) == [(name, base + href) for name, href in relative]


@pytest.mark.parametrize(
    "url",
    ["", "results", "https://", "file:///results", "https://me:PRIVATE@ci.invalid", "https://ci.invalid/?key=PRIVATE"],
)
def test_a_base_url_that_would_not_work(tmp_path, url):
    done = validate_builds(tmp_path, {"new": counts(1)}, "--base-url", url)
    assert (done.status, "--base-url" in done.errors, "PRIVATE" in done.errors) == (125, True, False)
    assert not done.folder.exists()


@pytest.mark.parametrize(("rows", "has_links"), [(20, True), (40, False)])
def test_links_give_way_to_rows(tmp_path, rows, has_links):
    write_files(tmp_path, {"old/h.csv": PLAIN})
    workflow = {"run": ["cp", "{build}/h.csv", "{out}"], "histograms": "h.csv"}
    settings = {"datasets": {f"d{i}": {"value": i} for i in range(rows)}, "workflows": {"w": workflow}}
    done = validate(tmp_path, settings, "--base-url", "https://ci.invalid/" + "x" * 480)
    table = done.markdown.partition("### All checks")[2]
    assert (table.count("| `histograms` |"), "cells/old/" in table, "cells/new/" in table) == (rows, False, has_links)


def test_a_link_to_plots_unfolds_them(browser, tmp_path):
    done = validate_builds(tmp_path, {"a": counts(1, 2), "b": counts(1, 3), "c": counts(1, 4)})
    page = Page(browser, done.folder / "index.html", 380)
    (row,) = [line for line in done.markdown.splitlines() if "| `histograms` |" in line]
    _, of_b, _ = [href for name, href in links_in(row) if name == "plots"]
    assert page.texts(".comparison[open] > summary b") == ["w: c against b"]
    browser.get("about:blank")
    browser.get(urljoin(page.url, of_b))
    page.settle()
    assert page.texts(".comparison[open]:target > summary b") == ["w: b against a"]
    assert 0 <= page.value("document.querySelector(':target').getBoundingClientRect().top") < 900


def test_overlays_show_all_builds(browser, tmp_path):
    def labelled(**values):
        return uhi({"type": "category_str", "categories": list(values)}, values=list(values.values()))

    files = {
        "first": {"all": labelled(y=2, x=1, z=9), "rebinned": uhi(regular(1) | {"upper": 0.3}, values=[1])},
        "old": {"all": labelled(x=3, y=4), "rebinned": counts(1, 2), "young": counts(1)},
        "new": {"all": labelled(x=5, y=6), "rebinned": counts(1, 2), "young": counts(1)},
    }
    page = Page(browser, validate_builds(tmp_path, files).folder / "index.html")
    plot = page.value("data.histograms[0].histograms[0].plot")
    drawn = [dict(zip(plot["axes"][0]["labels"], side["heights"], strict=True)) for side in plot["sides"]]
    assert drawn == [{"x": 3, "y": 4, "z": 0}, {"x": 5, "y": 6, "z": 0}, {"x": 1, "y": 2, "z": 9}]
    assert page.texts("#comparison-0 .bar > span") == [" old", " new", " first"]
    cards = page.all("#comparison-0 .histogram")
    colours = [{line.get_attribute("stroke") for line in card.find_elements("class name", "outline")} for card in cards]
    assert [len(each) for each in colours] == [3, 2, 2]
    assert ["Absent or binned differently in first." in card.text for card in cards] == [False, True, True]
    assert (len(page.all("#comparison-0 .ratio")), page.trouble()) == (4, [])


def test_each_map_has_a_colour_bar(browser, tmp_path):
    corners = {"first": 40, "old": 10, "new": 12}
    files = {name: uhi(regular(2), regular(2), values=[[1, n], [0, -4]]) for name, n in corners.items()}
    page = Page(browser, validate_builds(tmp_path, files).folder / "index.html", 380)
    assert page.texts("#comparison-0 .maps p") == ["old", "new", "first", "new against old"]
    assert page.texts("#comparison-0 .colour-bar text") == ["-4", "18", "40"] * 3 + [
        "\N{MINUS SIGN}20%",
        "equal",
        "+20%",
    ]
    assert page.trouble() == []


@pytest.mark.parametrize(("width", "is_stacked"), [(320, True), (700, True), (1280, False)])
def test_the_failing_build_is_never_off_screen(browser, tmp_path, width, is_stacked):
    files = {f"release{i}": counts(1, 2) for i in range(4)} | {"testing": counts(1, 3)}
    done = validate_builds(tmp_path, files)
    assert "| ❌ `w` | `histograms` | ✔️" in done.markdown
    page = Page(browser, done.folder / "index.html", width)
    (failing,) = page.all(".marks .error")
    assert 0 <= failing.rect["x"] < failing.rect["x"] + failing.rect["width"] <= width
    assert page.value("[...document.querySelectorAll('.scroll')].every((box) => box.scrollWidth <= box.clientWidth)")
    assert [name.text for name in page.all(".column-name") if name.is_displayed()] == (
        list(files) if is_stacked else []
    )
