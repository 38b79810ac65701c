"""What a reader does with the recordings of earlier and later versions."""

import struct

import pytest
from archives import archive_of, description, event, records_of, spool_of, version_of
from harness import TESTS, gputally

SKIPPABLE = 128
END = 134
RELEASED = sorted(TESTS.glob("released/0.1.0/recording/*.gtr"))[0]
TOO_NEW = "only a newer gputally can read"


def up_to_the_end(records):
    """What a spool would have held: the analysis adds the end record, and all after it."""
    return records[: [record[0] for record in records].index(END)]


@pytest.fixture
def clean(build, tmp_path):
    """The records of a correct program, as this version writes them."""
    folder = tmp_path / "clean"
    folder.mkdir()
    (folder / "clean.c").write_text(
        "#include <openacc.h>\nint main(void) { acc_free(acc_malloc(64)); return 0; }\n",
    )
    assert gputally("run", "-o", "rec", build(folder / "clean.c"), folder=folder).status == 0
    [file] = folder.glob("rec/*.gtr")
    assert version_of(file) == 2
    return records_of(file)


@pytest.fixture
def report_on(report, tmp_path):
    def go(records, version=2):
        (tmp_path / "made.gtr").write_bytes(archive_of(records, version))
        return report("made.gtr")

    return go


def with_record(records, added):
    index = len(up_to_the_end(records))
    return [*records[:index], added, *records[index:]]


# Types that no version has yet.
@pytest.mark.parametrize("kind", [100, 200])
def test_an_unknown_record_is_skipped_only_if_it_says_that_it_may_be(clean, report_on, kind):
    def made(flags):
        return event(kind, flags) if kind < 128 else description(kind, range(30), ["text"], flags)

    assert report_on(with_record(clean, made(SKIPPABLE))).report["verdict"] == "clean"
    needed = report_on(with_record(clean, made(0)))
    assert (needed.status, needed.report["verdict"]) == (125, "unchecked")
    assert TOO_NEW in needed.unchecked


def test_events_may_grow(clean, report_on):
    def grown(record):
        if record[0] >= 128:
            return record
        return record[:2] + struct.pack("<H", 9) + record[4:] + bytes(8) + b"\xff" * 16

    assert report_on([grown(record) for record in clean]).report == report_on(clean).report


def test_an_unknown_type_of_handle_needs_a_newer_reader(clean, report_on):
    outcome = report_on(with_record(clean, description(129, [4000], ["cuNew", "CUDA", "NEW_THING"])))
    assert outcome.status == 125
    assert TOO_NEW in outcome.unchecked


def test_version_1_keeps_its_own_rules_for_unknown_records(report_on):
    records = records_of(RELEASED)
    assert report_on(with_record(records, description(161)), 1).report == report_on(records, 1).report
    assert "damaged" in report_on(with_record(records, event(31, SKIPPABLE)), 1).unchecked


def leave_live_folder(folder, records, version, kept_count):
    """As a gputally that was killed leaves it: the first records are in the kept file, and all in the spool."""
    live = folder / "rec/gputally-live-killed"
    live.mkdir(parents=True)
    (live / "0.spool").write_bytes(spool_of(records, version))
    (folder / "rec/killed-0.gtr").write_bytes(archive_of(records[:kept_count], version))


@pytest.mark.parametrize("kept_count", [0, 5])
def test_a_live_folder_of_version_1_opens_whole(report, tmp_path, kept_count):
    leave_live_folder(tmp_path, up_to_the_end(records_of(RELEASED)), 1, kept_count)
    [live], [whole] = report("rec").report["processes"], report(RELEASED).report["processes"]
    assert live == whole | {"seconds": None}  # only an end record has the time
    assert live["events"] > 0


def test_a_live_folder_of_a_later_version_is_refused(clean, report, tmp_path):
    leave_live_folder(tmp_path, up_to_the_end(clean), 3, 5)
    outcome = report("rec")
    assert outcome.status == 125
    assert "has format version 3, and this gputally reads versions up to 2; use a newer gputally" in outcome.errors
