"""`doctor LOG`. The logs are made up here, in cuFile's format."""

import gzip
import random
import re
import subprocess
import textwrap

import pytest
from harness import GPUTALLY, ROOT, gputally

WAIT = "cuStreamWaitValue32_v2"
MISSING = [
    f"ERROR  cufio-cuda:159 unable to load, symbol  {WAIT} \n",
    "ERROR  cufio_core:934 missing cuda symbols while dynamic loading",
    "ERROR  cufio_core:1074 cuFile initialization failed",
]
FALLBACK = [
    "WARN   0:172 failed to open /proc/driver/nvidia-fs/devcount  error: No such file or directory",
    "NOTICE  cufio-drv:705 running in compatible mode",
]


def lines(messages, pid=7, time="03-02-2025 09:05:01:7"):
    return [f" {time} [pid={pid} tid={pid}] {message}\n" for message in messages]


LOG = "".join(
    lines(MISSING, 11, "12-01-2025 23:59:59:900")
    + lines(MISSING, 12, "01-02-2025 08:00:00:25")
    + lines(MISSING, 13, "01-02-2025 08:00:00:3")
)


@pytest.fixture
def read(tmp_path):
    def go(content, *options):
        (tmp_path / "a.log").write_bytes(content if isinstance(content, bytes) else "".join(content).encode())
        return gputally("doctor", "a.log", *options, folder=tmp_path)

    return go


def test_one_cause_with_its_counts_and_times(read):
    outcome = read(LOG)
    (finding,) = outcome.report["findings"]
    assert (outcome.status, finding["kind"], finding["count"]) == (23, "missing-symbol", 3)
    assert (finding["symbol"], finding["needs_cuda"], finding["outcome"]) == (WAIT, "11.7", "unknown")
    assert finding["location"] == {"file": "a.log", "line": 1}
    seen = finding["log"]
    assert (seen["lines"], seen["processes"]) == (9, 3)
    assert (seen["first"], seen["last"]) == ("2025-01-12 23:59:59.900", "2025-02-01 08:00:00.025")
    places = [outcome.output.index(words) for words in ("KVIKIO_COMPAT_MODE=ON", "libcufile=1.6", "driver 515 or")]
    assert places == sorted(places)


def each_line(change):
    return "".join(change(line) + "\n" for line in LOG.splitlines())


HANDED_OVER = {
    "crlf": LOG.replace("\n", "\r\n"),
    "cr": LOG.replace("\n", "\r"),
    "bom": "\ufeff" + LOG,
    "utf-16": LOG.encode("utf-16"),
    "utf-16 big-endian": ("\ufeff" + LOG).encode("utf-16-be"),
    "a hole from rotation": "\0" * 4096 + LOG,
    "collapsed spaces": re.sub(" +", " ", LOG),
    "no-break spaces": LOG.replace(" ", "\u00a0"),
    "zero-width spaces": LOG.replace("_", "_\u200b"),
    "tabs": LOG.replace(" ", "\t"),
    "web page": "Skip to content\ncufile.log\n12 lines (9 loc)\n" + "".join(f"{n}\n" for n in range(12)) + LOG,
    "markdown": "```\n" + each_line(lambda line: "> " + re.sub(r"([][_])", r"\\\1", line)) + "```\nany ideas?",
    "scheduler": each_line(lambda line: f"[1,0]<stderr>: node07 3: {line}"),
    "colours": LOG.replace("ERROR", "\033[1;31mERROR\033[0m"),
    "one line": LOG.replace("\n", " "),
    "notebook": each_line(lambda line: f'    "{line}\\n",'),
    "wrapped": LOG.replace("load, symbol", "load,\nsymbol").replace("while dynamic", "while dyn\namic"),
    "cut at the start": LOG[20:],
    "cut at the end": LOG[:-10],
    "cut in the symbol": LOG[: LOG.rindex(WAIT) + 12],
    "interleaved": "".join(
        sorted(LOG.splitlines(True), key=lambda line: int((re.findall(r"[a-z]:(\d+)", line) or [0])[0]))
    ),
    "headers left out": re.sub(r".*\] ", "", LOG),
}


@pytest.mark.parametrize("form", HANDED_OVER)
def test_as_people_hand_it_over(read, form):
    (finding,) = read(HANDED_OVER[form]).report["findings"]
    assert (finding["symbol"], finding["count"]) == (WAIT, 3)


@pytest.mark.parametrize("width", range(50, 125, 3))
def test_wrapped_at_any_width(read, width):
    plain = re.sub(" +", " ", LOG).splitlines()
    by_a_terminal = [line[at : at + width] + "\n" for line in plain for at in range(0, len(line), width)]
    in_a_mail = [f"> {piece}\n" for line in plain for piece in textwrap.wrap(line, width, break_on_hyphens=False)]
    for content in (by_a_terminal, in_a_mail):
        (finding,) = read(content).report["findings"]
        assert (finding["symbol"], finding["count"]) == (WAIT, 3)


def test_a_cut_off_error_is_not_guessed(read):
    (finding,) = read(lines(["ERROR  cufio:439 cuInit Failed, error CUDA_ERROR_NO_DEV"])).report["findings"]
    assert finding["unknown"].endswith("CUDA_ERROR_NO_DEV")


def test_an_unknown_error_without_a_header_is_shown(read):
    assert read([*lines(FALLBACK), "ERROR cufio-drv:99 the flux failed\n"]).status == 24


def test_a_line_longer_than_the_reader_holds(read):
    (finding,) = read(LOG.replace("\n", " ") * 2000).report["findings"]
    assert (finding["count"], finding["log"]["lines"]) == (6000, 18000)


@pytest.mark.parametrize("shift", ["", "x"])
def test_utf16_characters_may_be_split_between_reads(read, shift):
    content = shift + "\U0001f600" * 40_000 + "\n" + LOG * 300
    (finding,) = read(content.encode("utf-16")).report["findings"]
    assert finding["count"] == 900


@pytest.mark.parametrize("ending", [b"x", b"\x00\xdc" + LOG.encode("utf-16-le")])
def test_broken_utf16_is_refused(read, ending):
    outcome = read(LOG.encode("utf-16") + ending)
    assert (outcome.status, "a.log begins as UTF-16" in outcome.errors) == (125, True)


def test_a_log_in_another_encoding_is_not_clean(read):
    assert read(LOG.replace(" ", "\u00a0").encode("latin-1")).status != 0


def test_standard_input(tmp_path):
    assert gputally("doctor", "-", folder=tmp_path, input=LOG).kinds == ["missing-symbol"]


def test_two_logs_of_one_cause_give_one_finding(read, tmp_path):
    (tmp_path / "b.log").write_text(LOG)
    (finding,) = read(LOG, "b.log").report["findings"]
    assert finding["count"] == 6


def test_harmless_errors_are_notes(read):
    urcu = ["ERROR  0:140 unable to load,  liburcu-bp.so.6 \n", "ERROR  0:140 unable to load,  liburcu-bp.so.1 \n"]
    outcome = read(lines(urcu + FALLBACK))
    assert (outcome.status, outcome.report["verdict"]) == (0, "clean")
    library, mode = outcome.report["findings"]
    assert (library["count"], mode["count"]) == (1, 1)
    assert library["inferred"]
    assert not mode["inferred"]


def messages_of_the_table():
    rows = re.findall(r'^\w+\(\w+, +"(.*)"\)', (ROOT / "src/tools/doctor/log_messages.def").read_text(), re.M)
    assert len(rows) > 40
    return [row.replace("*", " x ").replace("$", "CUDA_ERROR_UNKNOWN") for row in rows]


@pytest.mark.parametrize("message", messages_of_the_table())
def test_each_known_message_has_a_remedy(read, message):
    (finding,) = read(lines([f"ERROR  cufio:1 {message}"])).report["findings"]
    assert "unknown" not in finding
    assert "$" not in finding["message"]
    assert finding["hint"]


def test_a_fatal_line_does_not_fold_under_a_harmless_one(read):
    harmless = "ERROR  cufio-fs:268 Unsupported block device: /dev/dm-1"
    outcome = read(lines([harmless, "ERROR  cufio:1593 cuFileHandleRegister error: internal error"]))
    assert [finding["severity"] for finding in outcome.report["findings"]] == ["error", "note"]


def test_a_later_failure_with_the_same_pid_is_its_own(read):
    outcome = read(lines(MISSING) + lines(MISSING[2:], time="04-02-2025 09:05:01:7"))
    assert outcome.kinds == ["missing-symbol", "setup"]


def test_unknown_messages_are_shown_and_never_clean(read):
    outcome = read(lines([f"ERROR  cufio:9 flux {n} at 0x7f{n}a <b>\u202e" for n in range(5)] + ["DEBUG  cufio:2 hm"]))
    (finding,) = outcome.report["findings"]
    assert (outcome.status, outcome.report["verdict"], finding["count"]) == (24, "unchecked", 5)
    assert finding["unknown"] == "ERROR cufio:9 flux 0 at 0x7f0a <b>\u202e"
    assert "\u202e" not in outcome.output


def test_too_many_different_messages(read):
    words = ["".join(random.Random(n).choices("ghijklmnop", k=12)) for n in range(500)]
    outcome = read(lines([f"ERROR  cufio:9 {word}" for word in words] + MISSING))
    assert outcome.kinds[0] == "missing-symbol"
    assert "400 lines of a.log" in outcome.unchecked


@pytest.mark.parametrize(
    "abort",
    [
        "FATAL ERROR: variable in data clause is partially present on the device: name=cells(:)\n file:a.f90 line:9",
        "omptarget message: explicit extension not allowed: host address specified is 0x1 (80 bytes), but device",
        "libgomp: Trying to map into device [0x10..0x90) object when [0x10..0x50) is already mapped",
    ],
)
def test_a_pasted_abort(read, abort):
    (finding,) = read("step 40\n" + abort).report["findings"]
    assert finding["kind"] == "partial-mapping"
    assert finding["remedies"][0]["command"] == "gputally PROGRAM"


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "is empty"),
        (b"Dear diary, the printer is running in compatible mode.\n", "is not a program"),
        (b"12:00 [pid=4 tid=4] hello\n", "is not a program"),
        (random.Random(1).randbytes(300000), "is not a program"),
        (b"!<arch>\n\0\0missing cuda symbols while dynamic loading\0", "is not a program"),
        (gzip.compress(LOG.encode()), "zcat"),
        (b"\x7fELF" + bytes(20), "cut short"),
    ],
    ids=["empty", "prose", "another log", "noise", "archive", "gzip", "damaged program"],
)
def test_anything_else_is_refused(read, content, words):
    outcome = read(content)
    assert (outcome.status, outcome.report, outcome.output) == (125, None, "")
    assert words in outcome.errors


def test_one_bad_file_does_not_lose_the_others(read):
    outcome = read(lines(FALLBACK), "absent.log")
    assert (outcome.status, outcome.report["verdict"], len(outcome.report["findings"])) == (125, "unchecked", 1)
    assert "cannot read absent.log" in outcome.errors


def test_damage_never_crashes_it(read):
    chance = random.Random(5)
    for _ in range(40):
        content = bytearray(LOG.encode())
        for _ in range(30):
            at = chance.randrange(len(content))
            content[at : at + chance.randrange(8)] = chance.choice(
                [b"[pid=", b"\0", b"\033", b"\xe2\x80", b"\\", b" ", b""]
            )
        assert read(bytes(content)).status in (0, 23, 24, 125)


def test_memory_does_not_grow_with_the_log():
    def peak(thousands):
        doctor = subprocess.Popen([GPUTALLY, "doctor", "-"], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
        for block in range(thousands):
            doctor.stdin.write("".join("".join(lines(MISSING, block * 1000 + n)) for n in range(1000)).encode())
        doctor.stdin.flush()
        with open(f"/proc/{doctor.pid}/status") as status:
            kilobytes = int(re.search(r"VmHWM:\s*(\d+)", status.read())[1])
        doctor.stdin.close()
        assert doctor.wait() == 23
        return kilobytes

    assert peak(200) - peak(100) < 2000


def test_a_finding_can_be_suppressed(read, tmp_path):
    assert read(LOG, "--gen-suppressions", "rules").status == 23
    assert read(LOG, "--suppressions", "rules").status == 0
    assert "missing-symbol file=a.log" in (tmp_path / "rules").read_text()
