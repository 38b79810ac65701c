"""The reader and writer of cubins, against cuobjdump and nvdisasm. Only the last test needs a GPU."""

import json
import os
import re
import shutil
import struct
import subprocess
import sys
from pathlib import Path

import pytest
from cubins import FOLDER, FORMS, TOOL, assemble, describe, grown, kernels_cubin, output_of, refusal, text_of
from cuda_tools import cuda_tool
from harness import ROOT, needs_gpu

BUILDS = [
    ("plain", "sm_90", 13),
    ("debug", "sm_90", 13),
    ("linked", "sm_90", 13),
    ("plain", "sm_90a", 12),
    ("debug", "sm_89", 12),
    ("linked", "sm_80", 13),
]
EXIT, WARP_COLLECTIVE, MBARRIER, INDIRECT_BRANCH, SYSTEM_CALL, UNUSED_LOAD_BYTES, NARROW_ATOMIC = range(7)
PICK, TRIPLE, FIBONACCI = "_Z4pickPii", "_Z6triplePii", "_Z9fibonaccii"
# As in grow.h.
GROWN_REGISTERS, GROWN_STACK_BYTES, PLACEHOLDER, FIRST_VALUE = 8, 2048, 0x7FED7FED, 41
UNBOUNDED = 0xFFFFFFFF


@pytest.fixture
def plain(build, tmp_path):
    return kernels_cubin(build, tmp_path)


def resources(cubin):
    """cuobjdump's figures for each function, as in {"direct": {"REG": "24", ...}}."""
    text = text_of(cuda_tool("cuobjdump"), "-res-usage", cubin)
    found = re.findall(r"Function (\S+):\n(.*)", text)
    return {name: dict(re.findall(r"(\S+):(\S+)", figures)) for name, figures in found}


def disassembly(cubin):
    """For each function and offset, nvdisasm's text and the locations from the inside out."""
    functions, instructions, locations, is_new = {}, {}, [], True
    for line in text_of(cuda_tool("nvdisasm"), "-c", "-gi", cubin).splitlines():
        if found := re.match(r"\s*\.section\s+\.text\.([^,]+),", line):
            instructions, locations = functions.setdefault(found[1], {}), []
        elif found := re.match(r'\s*//## File "(.*?)", line (\d+)', line):
            locations = [*([] if is_new else locations), [found[1], found[2]]]
            is_new = False
        elif found := re.match(r"\s*/\*([0-9a-f]{4,})\*/\s+(.*?)\s*;", line):
            instructions[int(found[1], 16)] = (found[2], locations)
            is_new = True
    return functions


def our_lines(cubin):
    rows = [line.split("\t") for line in text_of(TOOL, "lines", cubin).splitlines()]
    return {(name, int(offset)): [place.split("|") for place in places] for name, offset, *places in rows}


def marked(function, kind):
    return [offset for offset, other, _ in function["marks"] if other == kind]


def section_of(content, name):
    """The offset of its header, and the offset and size of its content."""
    (table,), (count, names) = struct.unpack_from("<Q", content, 40), struct.unpack_from("<HH", content, 60)
    headers = [struct.unpack_from("<I20xQQ", content, table + 64 * index) for index in range(count)]
    for index, (name_offset, offset, size) in enumerate(headers):
        if content.startswith(name.encode() + b"\0", headers[names][1] + name_offset):
            return table + 64 * index, offset, size
    raise AssertionError(f"no section {name}")


def changed(cubin, offset, replacement):
    content = bytearray(cubin.read_bytes())
    content[offset : offset + len(replacement)] = replacement
    path = cubin.with_suffix(".changed")
    path.write_bytes(content)
    return path


def check_functions(cubin, listing):
    ours, figures = describe(cubin), resources(cubin)
    architecture = f"sm_{ours['architecture']}{'a' if ours['is_architecture_specific'] else ''}"
    assert f"-{architecture}-" in cubin.name and ours["unpatchable"] is None
    assert ours["functions"].keys() == listing.keys()
    for name, function in ours["functions"].items():
        texts = {offset: text for offset, (text, _) in listing[name].items()}
        assert function["unpatchable"] is None
        assert function["bytes"] == 16 * len(texts)
        assert marked(function, INDIRECT_BRANCH) == [offset for offset, text in texts.items() if "BRX" in text]
        assert all("`(" in texts[offset] or "@" in texts[offset] for offset, _ in function["relocations"])
        if function["is_kernel"]:
            assert marked(function, EXIT) == [offset for offset, text in texts.items() if "EXIT" in text]
            assert function["registers"] == int(figures[name]["REG"])
            assert function["shared_bytes"] == int(figures[name]["SHARED"])
            assert function["stack_bytes"] == int(figures[name]["STACK"].replace("UNKNOWN", str(UNBOUNDED)))
            assert function["parameters"] == [[0, 8], [8, 4]]
            assert function["parameters_offset"] + 12 == int(figures[name]["CONSTANT[0]"])
    direct = ours["functions"]["direct"]
    assert (direct["max_threads"], direct["barriers"]) == (128, 1)
    assert ours["functions"]["indirect"]["external_callees"] == ["__assertfail"]


def check_lines(cubin, listing):
    ours, functions = our_lines(cubin), describe(cubin)["functions"]
    for name, instructions in listing.items():
        for offset, (_, theirs) in instructions.items():
            places = [[file, line] for file, line, _ in ours[name, offset]]
            # For a function that is called from one place, ours go on into the caller.
            assert (places if functions[name]["is_kernel"] else places[: len(theirs)]) == theirs, (name, offset)


def check_every_change(cubin, old_listing):
    result = grown(cubin)
    before, after = describe(cubin)["functions"], describe(result)["functions"]
    new_listing, figures = disassembly(result), resources(result)

    def named_instructions(function, instructions):
        offsets = [entry[0] for entry in function["marks"] + function["relocations"]]
        return sorted(re.sub(r"\.reuse|\.L_x_\d+", "", instructions[offset][0]) for offset in offsets)

    for name, old in before.items():
        new = after[name]
        assert new["bytes"] == 16 * len(new_listing[name]) >= 2 * old["bytes"]
        assert named_instructions(new, new_listing[name]) == named_instructions(old, old_listing[name])
        for kernel in old["kernels"]:
            assert int(figures[kernel]["REG"]) >= old["registers_with_callers"] + GROWN_REGISTERS
        if old["is_kernel"]:
            assert new["stack_bytes"] == min(old["stack_bytes"] + GROWN_STACK_BYTES, UNBOUNDED)
    moved = [entry for name, new in after.items() for entry in new["marks"] if entry[0] >= before[name]["bytes"]]
    assert moved
    assert any("c[0x3][0x20]" in text for text, _ in new_listing["placeholder"].values())
    assert text_of(TOOL, "manifest", result) == "the manifest\n"
    assert refusal("manifest", cubin) == "it has no manifest"
    assert "already has a symbol added_constant" in refusal("grow", result)


@pytest.mark.parametrize(("form", "architecture", "toolkit"), BUILDS)
def test_reading_and_rewriting_agree_with_nvidias_tools(build, tmp_path, form, architecture, toolkit):
    cubin = kernels_cubin(build, tmp_path, form, architecture, toolkit)
    listing = disassembly(cubin)
    check_functions(cubin, listing)
    check_lines(cubin, listing)
    assert output_of(TOOL, "same", cubin) == cubin.read_bytes()
    check_every_change(cubin, listing)


def test_inner_functions_and_jump_tables(plain):
    functions = describe(plain)["functions"]
    assert sorted(name for name, _, _ in functions["indirect"]["inner_functions"]) == [PICK, TRIPLE]
    labels = re.findall(r'BRANCH_TARGETS ([^"]+)', text_of(cuda_tool("nvdisasm"), "-c", plain))
    assert len(functions["jump_table"]["jumps"]) == sum(len(targets.split(",")) for targets in labels) > 0


@pytest.mark.parametrize("form", ["debug", "linked"])
def test_call_graph(build, tmp_path, form):
    functions = describe(kernels_cubin(build, tmp_path, form))["functions"]
    assert sorted(functions[PICK]["kernels"]) == ["direct", "indirect"]
    assert functions[TRIPLE]["kernels"] == ["indirect"] and functions[TRIPLE]["is_address_taken"]
    assert functions[FIBONACCI]["callees"] == [FIBONACCI] and not functions[FIBONACCI]["is_address_taken"]
    assert {name for name, function in functions.items() if function["may_recurse"]} == {"recursive", FIBONACCI}
    assert functions[TRIPLE]["registers_with_callers"] >= functions["indirect"]["registers"]
    if form == "debug":
        [(name, _, size)] = functions["direct"]["shared_variables"]
        assert "tile" in name and size == 128


@pytest.mark.parametrize("toolkit", [12, 13])
def test_rarer_attributes(tmp_path, toolkit):
    cubin = assemble((FOLDER / "features.ptx").read_text(), tmp_path / "features.cubin", "sm_90a", toolkit=toolkit)
    ours, listing = describe(cubin), disassembly(cubin)
    assert ours["is_architecture_specific"]
    clustered, reconfigured = ours["functions"]["clustered"], ours["functions"]["reconfigured"]
    assert clustered["unpatchable"] is reconfigured["unpatchable"] is None
    assert (clustered["required_threads"], clustered["barriers"]) == (128, 4)
    assert clustered["uses_clusters"] and not reconfigured["uses_clusters"]
    assert clustered["parameters"] == [[0, 8], [8, 600]]
    assert {offset for offset, (text, _) in listing["clustered"].items() if "SYNCS" in text} & {
        *marked(clustered, MBARRIER)
    }
    assert "ATOM" in " ".join(listing["reconfigured"][offset][0] for offset in marked(reconfigured, NARROW_ATOMIC))
    if toolkit == 13:
        assert [mask for _, kind, mask in reconfigured["marks"] if kind == UNUSED_LOAD_BYTES] == [0xFF0F]


def test_large_parameters(tmp_path):
    """Above 4 KB, they have an attribute of another form."""
    ptx = ".version 8.4\n.target sm_90\n.address_size 64\n.entry large(.param .u64 a, .param .b8 b[20000]) {}"
    function = describe(assemble(ptx, tmp_path / "large.cubin", "sm_90"))["functions"]["large"]
    assert function["parameters"] == [[0, 8], [8, 20000]]


@pytest.mark.parametrize("form", FORMS)
def test_an_access_in_a_cuda_header_leads_to_the_users_line(build, tmp_path, form):
    cubin = kernels_cubin(build, tmp_path, form)
    source = (FOLDER / "kernels.cu").read_text().splitlines()
    [places] = [
        our_lines(cubin)[name, offset]
        for name, instructions in disassembly(cubin).items()
        for offset, (text, _) in instructions.items()
        if re.search(r"\b(ATOM|RED)G?\.", text) and name != "elsewhere"
    ]
    own = [(source[int(line) - 1], function) for file, line, function in places if file.endswith("/kernels.cu")]
    assert own[0][0].endswith("LINE: count") and own[-1][1] == "inlined"
    if form != "debug":  # there, only .debug_info has the calls of functions that are forced inline
        assert [(text.split("LINE: ")[1], function) for text, function in own] == [
            ("count", "_Z5countPi" if form == "plain" else ""),  # the linker loses a later unit's names
            ("inlined", "inlined"),
        ]


@pytest.mark.parametrize("toolkit", [12, 13])
def test_a_bank_of_constants_is_made_where_there_is_none(build, tmp_path, toolkit):
    result = grown(kernels_cubin(build, tmp_path, toolkit=toolkit, bare=True))
    assert "CONSTANT[3]:64" in text_of(cuda_tool("cuobjdump"), "-res-usage", result)
    segments = text_of("readelf", "-lW", result).split("Segment Sections")[1]
    assert ".nv.constant3" in segments and ".text.placeholder" in segments


@pytest.mark.parametrize(("size", "fits"), [(65536 - 64, True), (65536 - 63, False)])
def test_a_full_bank_of_constants_is_refused(tmp_path, size, fits):
    ptx = f".version 8.0\n.target sm_90\n.address_size 64\n.visible .const .b8 table[{size}];\n.entry empty() {{}}"
    cubin = assemble(ptx, tmp_path / "full.cubin", "sm_90")
    if fits:
        assert "CONSTANT[3]:65536" in text_of(cuda_tool("cuobjdump"), "-res-usage", grown(cubin))
    else:
        assert "leave no room for the 64 bytes" in refusal("grow", cubin)


def test_later_gpus_and_unlinked_code_are_read_but_not_patched(build, tmp_path):
    later = kernels_cubin(build, tmp_path, architecture="sm_100", bare=True)
    assert describe(later)["architecture"] == 100 and "placeholder" in describe(later)["functions"]
    assert refusal("grow", later) == "gputally cannot patch the machine code of this GPU"
    unlinked = kernels_cubin(build, tmp_path, "linked").with_suffix(".1.cubin")
    assert describe(unlinked)["is_relocatable"] and "direct" in describe(unlinked)["functions"]
    assert refusal("grow", unlinked) == "its machine code has yet to be linked"


def test_an_unknown_attribute_stops_only_its_function(plain):
    _, offset, _ = section_of(plain.read_bytes(), ".nv.info.direct")
    functions = describe(changed(plain, offset + 1, b"\xee"))["functions"]
    assert [name for name, function in functions.items() if function["unpatchable"]] == ["direct"]
    assert "attribute (0xee)" in functions["direct"]["unpatchable"]


def test_damage_is_named(plain):
    content = plain.read_bytes()
    text_header, text, size = section_of(content, ".text.direct")
    cases = [
        (18, b"\x3e\0", "is not a cubin"),
        (8, b"\x09", "ELF ABI 9"),
        (40, struct.pack("<Q", len(content)), "cut short"),
        (text_header + 24, struct.pack("<Q", 2**64 - 16), "a section lies outside it"),
        (text_header + 24, struct.pack("<Q", text - 128), "overlap"),
        (text_header + 32, struct.pack("<Q", size - 8), "ends inside an instruction"),
        (text_header + 44, b"\xff\xff", "a function has no symbol"),
        (section_of(content, ".nv.info")[1] + 2, b"\xff\xff", "an attribute is cut short"),
        (section_of(content, ".rela.nv.constant4")[1] + 12, b"\xff\xff", "a relocation refers to"),
    ]
    for offset, replacement, message in cases:
        assert message in refusal("grow", changed(plain, offset, replacement))


def test_a_damaged_line_table_only_loses_the_lines(plain):
    _, offset, _ = section_of(plain.read_bytes(), ".debug_line")
    assert any(our_lines(plain).values())
    assert not any(our_lines(changed(plain, offset, b"\xff\xff\xff\x7f")).values())


def test_fuzz(build, tmp_path):
    """FUZZ_RUNS makes it longer."""
    if not list(Path("/usr/lib/llvm-19").glob("lib/clang/*/lib/linux/libclang_rt.fuzzer-x86_64.a")):
        pytest.skip("needs libFuzzer")
    patterns = ("inject/kernels/machine/cubin/*.c", "inject/kernels/shadow/manifest.c", "base/*.c")
    sources = [FOLDER / "grow.c", *(file for pattern in patterns for file in (ROOT / "src").glob(pattern))]
    newest = max(file.stat().st_mtime_ns for file in sources)  # so that a kept program is not a stale one
    flags = f"-g -O1 -D_GNU_SOURCE -DCHANGED={newest} -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all"
    inputs = " ".join(f"'{argument}'" for argument in (f"-I{ROOT}/src", *sources))
    fuzzer = build(FOLDER / "fuzz_cubin.c", f"clang-19 {flags} {inputs}")
    seeds = [
        kernels_cubin(build, tmp_path),
        kernels_cubin(build, tmp_path, "linked", "sm_80"),
        kernels_cubin(build, tmp_path, toolkit=12, bare=True),
        assemble((FOLDER / "features.ptx").read_text(), tmp_path / "features.cubin", "sm_90a"),
    ]
    (tmp_path / "corpus").mkdir()
    for seed in seeds:
        shutil.copy(seed, tmp_path / "corpus")
    command = [fuzzer, "-seed=1", f"-runs={os.environ.get('FUZZ_RUNS', '4000')}", "-timeout=20", "corpus"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, errors="replace")
    assert done.returncode == 0, done.stderr[-4000:]
    assert len(list((tmp_path / "corpus").iterdir())) > len(seeds) + 5, "it found no new paths"


@needs_gpu
def test_the_driver_runs_rewritten_cubins(build, tmp_path):
    capability = text_of("nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader").split()[0]
    architecture = f"sm_{capability.replace('.', '')}"
    originals = [
        kernels_cubin(build, tmp_path, form, architecture, bare=bare) for form in FORMS for bare in (False, True)
    ]
    pairs = [(str(cubin), str(grown(cubin))) for cubin in originals]
    runs = json.loads(output_of(sys.executable, FOLDER / "run_kernels.py", *(path for pair in pairs for path in pair)))
    for original, rewritten in pairs:
        for before, after in zip(runs[original], runs[rewritten], strict=True):
            assert (before.pop("constant_bytes"), after.pop("constant_bytes")) == (0, 64), rewritten
            assert after.pop("after_writing_constant") == FIRST_VALUE + 1, rewritten
            assert before["placeholder"]["numbers"][:32] == [PLACEHOLDER] * 32
            before["placeholder"]["numbers"][:32] = [FIRST_VALUE] * 32
            assert before.keys() == after.keys()
            for name, result in before.items():
                assert after[name]["numbers"] == result["numbers"], (rewritten, name)
                assert after[name]["registers"] >= result["registers"] + GROWN_REGISTERS, (rewritten, name)
