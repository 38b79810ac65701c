"""The HTML report, in a browser."""

import json

import pytest
from browser import Page
from harness import OPENACC, TESTS, gputally, line_of
from test_ci_reports import check_out
from test_stream_races import App

WASTE = "scenarios/waste.c"


@pytest.fixture
def page_of(browser, tmp_path):
    """Runs gputally and opens its page. Nothing may reach the console or the network."""
    pages = []

    def open_page(command, *arguments, folder=tmp_path, **view):
        gputally(command, "--html", "report.html", *arguments, folder=folder)
        pages.append(Page(browser, folder / "report.html", **view))
        return pages[-1]

    yield open_page
    assert pages[-1].trouble() == []


@pytest.fixture
def cable(build):
    return build("../examples/cable/cable.c", f"{OPENACC} -lm")


def test_a_stale_mapping(page_of, cable):
    page = page_of("run", "--profile", cable)
    assert page.texts("h1") == ["1 error"]
    assert "acc_copyin(cells->voltage, bytes);" in page.texts(".excerpt .at")[0]
    assert "overlap: 800 kB" in page.texts(".ranges")[0]
    assert "in advance" in page.texts("#profile td")[0]
    page.unfold()
    assert "in simulate" in page.texts(".finding .code")[1]


def test_findings_with_one_cause_are_folded_together(page_of, build):
    page = page_of("run", build("programs/porting.c", OPENACC), "no_unmapping")
    (headline,) = page.texts(".group > summary b")
    assert "mapped at 3 lines" in headline
    assert len(page.texts(".group .finding")) == 3 == len(page.texts(".finding")) - 1


def test_a_partial_mapping_is_drawn_to_scale(page_of, tmp_path):
    source = b"#include <openacc.h>\nchar a[400];\nint main(void) { acc_copyin(a + 100, 300); acc_copyin(a, 200); }"
    page = page_of("run", "./app", folder=check_out(tmp_path, source))
    styles = page.value(
        "[...document.querySelectorAll('.track > span')].map((bar) => [bar.style.left, bar.style.width])"
    )
    assert styles[:3] == [["25%", "75%"], ["0%", "50%"], ["25%", "25%"]]


def test_users_text_stays_text(page_of, tmp_path):
    odd = b"</script><img src=//x onerror=alert(1)> <!-- @DATA@ \033[2J \xff \xe2\x80\xae"
    source = b"#include <openacc.h>\nint main(void) { acc_malloc(8); } // " + odd
    page = page_of("run", "--show-arguments", "./app", odd, folder=check_out(tmp_path, source))
    page.unfold()
    shown = r"</script><img src=//x onerror=alert(1)> <!-- @DATA@ \x1b[2J \xff \u202e"
    assert (shown in page.texts(".at")[0], shown in page.texts("header .code")[0], page.all("img")) == (True, True, [])
    assert 'a<&"[x]`\\xff.c:2' in page.texts("summary .code")[0]


def test_search_filter_and_paging_by_keyboard(page_of, tmp_path):
    leaks = b"".join(b"acc_malloc(8); /* tag%d; */\n" % number for number in range(250))
    source = b"#include <openacc.h>\nchar a[8];\nint main(void) {\n" + leaks + b"acc_copyin(a, 8); }"
    page = page_of("run", "./app", folder=check_out(tmp_path, source))
    assert (len(page.all(".finding")), page.texts("#findings [role=status]")) == (100, ["250 of 251"])
    page.all("#findings > div > button")[0].click()
    assert len(page.all(".finding")) == 200
    page.type("/", "main tag217;")
    assert "tag217" in page.texts(".at")[0]
    assert len(page.all(".finding")) == 1
    page.type(*["BACKSPACE"] * 12, "TAB", "TAB", "SPACE", "TAB", "SPACE", "TAB", "ENTER")
    assert page.texts(".finding[open] .tag") == ["note: leak"]


def follow(page, link):
    """Loads the page afresh at a link, as someone who was sent it would."""
    page.driver.get("about:blank")
    page.driver.get(page.url + link)
    page.settle()


def is_on_screen(page, selector):
    return 0 <= page.value(f"document.querySelector('{selector}').getBoundingClientRect().top") < 800


def test_filtering_by_kind(page_of, tmp_path):
    source = b"#include <openacc.h>\nchar a[400];\nint main(void) {\nacc_malloc(8);\n"
    source += b"acc_copyin(a + 100, 300);\nacc_copyin(a, 200); }"
    page = page_of("run", "--show-notes", "./app", folder=check_out(tmp_path, source))
    options = {option.text: option for option in page.all("#findings option")}
    options["partial-mapping"].click()
    assert page.texts(".finding .tag") == ["error: partial-mapping"]
    options["all kinds"].click()
    assert len(set(page.texts(".finding .tag"))) > 1


def test_a_link_outlasts_an_edit_and_tells_when_its_finding_is_gone(page_of, tmp_path):
    def page_with(name, first_body):
        source = b"#include <openacc.h>\nvoid first(void) {%s}\nvoid second(void) { acc_malloc(8); }\n" % first_body
        source += b"int main(void) { first(); second(); }"
        return page_of("run", "--sarif", "r.sarif", "./app", folder=check_out(tmp_path / name, source))

    page = page_with("before", b"acc_malloc(16);")
    links = {}
    for index in range(2):
        page.all(".permalink")[index].click()
        page.settle()
        links[page.texts(".linked summary .code")[0].split()[-1]] = page.value("location.hash")
    assert page.texts("#linked") == [""]
    results = json.loads((tmp_path / "before/build/r.sarif").read_text())["runs"][0]["results"]
    fingerprints = [result["partialFingerprints"]["gputally/v1"] for result in results]
    assert set(links.values()) == {"#finding-" + each.replace(":", "-") for each in fingerprints}

    page = page_with("after", b"\n\n\n")
    follow(page, links["second"])
    assert page.texts(".linked[open] summary .code")[0].endswith(":6 in second")
    for link in (links["first"], '#finding-"]<img src=x>%'):
        follow(page, link)
        assert ("not in this report" in page.texts("#linked")[0], page.all(".linked, img")) == (True, [])


def test_a_link_into_a_group(page_of, build):
    page = page_of("run", "--show-notes", build("programs/porting.c", OPENACC), "no_unmapping")
    page.unfold()
    link = page.all(".group .permalink")[-1].get_dom_attribute("href")
    place = page.texts(".group .finding > summary .code")[-1]
    page.all(".group > summary")[0].click()
    page.driver.get(page.url + link)
    page.settle()
    assert page.texts(".group[open] .linked[open] > summary .code") == [place]


def test_links_and_search_among_ten_thousand_findings(page_of, tmp_path):
    leaks = b"".join(b"acc_malloc(8); /* tag%d; */\n" % number for number in range(10000))
    source = b"#include <openacc.h>\nchar a[8];\nint main(void) {\n" + leaks + b"acc_copyin(a, 8); }"
    page = page_of("run", "./app", folder=check_out(tmp_path, source))
    assert page.texts("#findings [role=status]") == ["10,000 of 10,001"]
    page.type("/", "tag9876;")
    follow(page, page.all(".permalink")[0].get_dom_attribute("href"))
    assert "tag9876;" in page.texts(".linked .at")[0]
    assert (len(page.all(".finding")), is_on_screen(page, ".linked")) == (101, True)
    follow(page, page.value("linkTo(data.findings.at(-1))"))  # a note, which the filters hide
    assert page.texts(".linked[open] .tag") == ["note: leak"]


def test_memory_over_time_and_flame_graphs(page_of, build, report):
    gputally("run", "-o", "rec", build(WASTE), "peak", folder=report.keywords["folder"])
    page = page_of("report", "rec")
    lines = [line_of(WASTE, marker) for marker in ("holds 7000", "holds 3000", "is left")]
    legend = page.texts(".legend .code")
    assert (legend[0], f"waste.c:{lines[0]} " in legend[1]) == ("7,000 bytes", True)
    page.all(".timeline")[0].send_keys("")
    page.type("END")
    assert page.all(".timeline")[0].get_attribute("aria-valuetext").startswith("500 bytes")

    def leaves():
        frames = page.value(
            "[...document.querySelectorAll('.flames button')].map((b) => [b.textContent, b.style.width])"
        )
        return [[int(label.split(":")[1]), width] for label, width in frames if "case_peak" in label]

    assert leaves() == [[lines[0], "70%"], [lines[1], "30%"]]
    page.all(".flames button")[0].click()
    page.type("ARROW_DOWN", "ARROW_DOWN", "ARROW_RIGHT", "ENTER")
    assert leaves() == [[lines[1], "100%"]]
    page.all("[aria-pressed=false]")[0].click()
    assert leaves() == [[lines[2], "100%"]]


def test_the_timeline_marks_both_sides_of_a_race(page_of, tmp_path):
    app = App()
    app.produce(at=10)
    app.consume(at=20)
    page = page_of("report", app.save(tmp_path / "rec"))
    assert page.texts("p.race") == ["Race 1: app.py:20 in main with app.py:10 in main"]
    assert len(page.all(".timeline g.race path")) == 1


PHASES = b"""#include <openacc.h>
void churn(void) { for (int i = 0; i < 3000; i++) acc_free(acc_malloc(1)); }
void early(void) { void *block = acc_malloc(9000); churn(); acc_free(block); }
void middle(void) { void *block = acc_malloc(5000); churn(); acc_free(block); } // <img src=x>
void late(void) { void *block = acc_malloc(2000); churn(); acc_free(block); }
int main(void) { early(); middle(); late(); }
"""


@pytest.mark.parametrize(("width", "pointer"), [(1280, "mouse"), (360, "touch")])
def test_choosing_a_moment_or_a_span_shows_who_held_memory(page_of, tmp_path, width, pointer):
    from selenium.webdriver import ActionChains, Keys
    from selenium.webdriver.common.actions.action_builder import ActionBuilder
    from selenium.webdriver.common.actions.pointer_input import PointerInput

    folder = check_out(tmp_path, PHASES)
    gputally("run", "-o", "rec", "./app", folder=folder)  # not timed, so each phase is a third of the chart
    page = page_of("report", "rec", folder=folder, width=width)

    def drag(start, end):
        page.value("document.querySelector('.timeline').scrollIntoView({block: 'center'})")
        box = page.value("document.querySelector('.timeline .grid').getBoundingClientRect().toJSON()")
        actions = ActionBuilder(page.driver, mouse=PointerInput(pointer, pointer), duration=30)
        for share, then in ((start, actions.pointer_action.pointer_down), (end, actions.pointer_action.pointer_up)):
            actions.pointer_action.move_to_location(int(box["left"] + share * box["width"]), int(box["top"] - 50))
            then()
        actions.perform()
        page.settle()

    def holders():
        return [label.split()[0] for label in page.texts(".flames button") if not label.startswith(("all", "main"))]

    def is_marked():
        return page.value("document.querySelector('.span').width.baseVal.value") > 0

    assert (holders(), is_marked()) == (["early"], False)
    drag(0.85, 0.85)
    assert (holders(), is_marked(), page.all("[aria-pressed=true]")) == (["late"], True, [])
    assert page.texts(".readout b") == ["2,001 bytes (100.0%)"]
    drag(0.9, 0.5)
    assert (holders(), "the fullest moment from change" in page.texts(".holders h3")[0]) == (["middle"], True)

    page.all(".flames button")[-1].click()
    assert "acc_malloc(5000); churn(); acc_free(block); } // <img src=x>" in page.texts(".source .at")[0]
    assert page.value("document.documentElement.scrollWidth") <= width

    page.all(".timeline")[0].send_keys(Keys.END, Keys.ENTER)
    assert page.texts(".readout") == ["Nothing was held."]
    ActionChains(page.driver).key_down(Keys.SHIFT).send_keys(Keys.PAGE_DOWN * 2).key_up(Keys.SHIFT).perform()
    assert holders() == ["late"]
    page.all(".holders .bar button")[0].click()
    assert (holders(), is_marked()) == (["early"], False)


@pytest.mark.parametrize(
    "name",
    ["pools.torch_keeps_results", "summary.torch_keeps_results", "frameworks.jax", "kernel_accesses.past_pool_block"],
)
def test_real_recordings_fit_a_phone(page_of, name):
    page = page_of("report", "--show-notes", "--profile", TESTS / "recordings" / name, width=360)
    page.unfold()
    assert page.all(".finding")
    assert page.value("document.documentElement.scrollWidth") <= 360


def test_a_phone_shows_whole_source_lines_and_table_rows(page_of, cable):
    page = page_of("run", "--profile", cable, width=360)
    hidden_widths = page.value(
        "[...document.querySelectorAll('.excerpt, .scroll')].map((node) => node.scrollWidth - node.clientWidth)"
    )
    assert (len(hidden_widths) >= 3, set(hidden_widths)) == (True, {0})


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_light_and_dark(page_of, cable, scheme):
    page = page_of("run", cable, scheme=scheme)

    def is_dark():
        return page.value(r"+getComputedStyle(document.body).backgroundColor.match(/\d+/)[0]") < 128

    assert is_dark() == (scheme == "dark")
    page.all("nav button")[0].click()
    assert is_dark() != (scheme == "dark")


def test_transfers_by_line_and_variable(page_of, build):
    page = page_of("run", "--profile", build("programs/moving_data.c"))
    rows = page.value("[...document.querySelectorAll('tr')].map((row) => [...row.cells].map((c) => c.textContent))")
    assert [row[1:] for row in rows if row[0].startswith("source at ")] == [
        ["240 kB", "240 kB", "20", "19", "456 kB", "0"]
    ]


def test_nothing_checked(page_of):
    assert page_of("run", "true").texts("h1") == ["Not checked"]


def test_doctor(page_of, tmp_path):
    (tmp_path / "cufile.log").write_text("ERROR cufio:1 unable to load, symbol cuStreamWaitValue32_v2\n")
    assert "11.7" in page_of("doctor", "cufile.log").texts(".finding")[0]
