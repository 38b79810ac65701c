"""The host's half of the checks of matrices, copies and constants, and of callers on the device. No GPU is needed.

Lines of 90 or less are those of the kernels in wide_kernels.ptx.
"""

import pytest
from stand_in_gpu import (
    KERNELS,
    MISALIGNED,
    OUTSIDE_BLOCK,
    OUTSIDE_VARIABLE,
    UNKNOWN_TENSOR,
    UNWRITTEN,
    packed,
    words,
)


def errors(outcome):
    return [finding for finding in outcome.findings if finding["severity"] == "error" and finding["kind"] != "leak"]


@pytest.mark.parametrize(
    ("logged", "message", "hint"),
    [
        (("wide", 10, OUTSIDE_BLOCK, 100, 0), "reads 8 bytes of a matrix at offset 100 of a block of 100", "stride"),
        (("wide", 10, MISALIGNED, 4, 0), "of a matrix at an address that is not a multiple of 8", "every row"),
        (("wide", 11, OUTSIDE_BLOCK, 111, 0), "one end of a bulk copy at offset 111 of a block of 100", "length"),
        (("wide", 11, MISALIGNED, 4, 0), "of a bulk copy at an address that is not a multiple of 16", "both"),
        (("wide", 12, OUTSIDE_VARIABLE, 32, 32), "at offset 32 of the constant variable weights of 32", "index"),
        (("wide", 13, OUTSIDE_VARIABLE, 8, 8), "at offset 8 of an argument of 8 bytes", "index"),
        (("boxes", 20, OUTSIDE_BLOCK, 127, 0), "writes one end of a tensor's box at offset 127", "tensor map"),
    ],
)
def test_wording(on_stand_in, logged, message, hint):
    def program(gpu, name, line, code, offset, extent):
        kernel, block = gpu.kernel(name, KERNELS.with_name("wide_kernels.ptx").read_bytes()), gpu.allocate(100, True)
        gpu.launch_with(kernel, gpu.tensor_map(block, 4, 4), words(0))
        gpu.fault(kernel, line, code, offset if code == OUTSIDE_VARIABLE else block + offset, extent)
        gpu.wait()

    (finding,) = errors(on_stand_in(program, *logged))
    assert finding["location"]["line"] == logged[1]
    assert message in finding["message"]
    assert hint in finding["hint"]


def test_a_map_is_remembered_by_its_bytes_and_its_tensor_gets_a_window(on_stand_in):
    def program(gpu):
        kernel, block = gpu.kernel("boxes", KERNELS.with_name("wide_kernels.ptx").read_bytes()), gpu.allocate(4096)
        tensor_map = gpu.tensor_map(block + 64, 12, 5)
        gpu.launch_with(kernel, words(*tensor_map))
        assert gpu.window(block + 64).end == 4096 - 64
        dimensions = packed("QIIQII", 4, 11, 4, 48, 4, 2).raw[:32]
        assert gpu.tensor_entry(kernel, tensor_map)[8:64] == bytes(words(32, block + 64, block + 303)) + dimensions

        gpu.cuTensorMapReplaceAddress(tensor_map, block + 128)
        assert gpu.tensor_entry(kernel, tensor_map)[8:64] == bytes(words(32, block + 128, block + 367)) + dimensions
        too_long = gpu.tensor_map(block + 192, 12, 82)
        assert gpu.tensor_entry(kernel, too_long)[16:32] == bytes(words(block + 192, 0))
        tensor_map[0] = block + 256
        gpu.launch_with(kernel, tensor_map)
        assert gpu.window(block + 256) is None

    on_stand_in(program)


def test_a_store_through_an_unknown_map_makes_later_reads_unsure(on_stand_in):
    def program(gpu):
        image, block = KERNELS.with_name("wide_kernels.ptx").read_bytes(), gpu.allocate(100)
        boxes, wide = gpu.kernel("boxes", image), gpu.kernel("wide", image)
        gpu.launch_with(boxes, words(*range(16)))
        gpu.fault(boxes, 20, UNKNOWN_TENSOR)
        gpu.launch(wide, block)
        gpu.fault(wide, 14, UNWRITTEN, block)
        gpu.wait()
        gpu.cuMemFree_v2(block)

    outcome = on_stand_in(program)
    assert not {finding["kind"] for finding in outcome.report["findings"]} & {"uninitialized-read", "unused-memory"}
    assert "some copies through a tensor map" in outcome.unchecked


def test_callers_that_come_after_the_fault_was_read_join_its_stack(on_stand_in, report):
    def program(gpu):
        kernel, block = gpu.kernel("calls", KERNELS.with_name("wide_kernels.ptx").read_bytes()), gpu.allocate(100, True)
        gpu.launch(kernel, block)
        gpu.fault(kernel, 80, OUTSIDE_BLOCK, block + 100)
        while gpu.call("stand_in_log_has_news", kernel):
            pass
        gpu.name_callers(kernel, 71, 60)
        gpu.wait()

    (finding,) = errors(on_stand_in(program, options=("-o", "summary", "--max-size", "1")))
    frames = [(frame["function"], frame["line"]) for frame in finding["stack"][:3]]
    assert frames == [("inner", 80), ("outer", 71), ("calls", 60)]
    assert errors(report("summary")) == [finding]
