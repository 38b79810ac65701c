"""The HTML report, in a browser."""

import pytest
from browser import Page
from harness import OPENACC, TESTS, gputally, line_of
from test_ci_reports import check_out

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


@pytest.mark.parametrize(
    "name",
    ["pools.torch_keeps_results", "summary.torch_keeps_results", "frameworks.jax", "kernel_accesses.past_pool_block"],
)
def test_real_recordings_fit_a_phone(page_of, name):
    page = page_of("report", "--show-notes", "--profile", TESTS / "recordings" / name, width=360)
    page.unfold()
    assert page.all(".finding")
    assert page.value("document.documentElement.scrollWidth") <= 360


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
