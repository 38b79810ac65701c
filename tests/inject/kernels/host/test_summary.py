"""When the host makes, lowers and surveys the summary of the shadow. No GPU is needed.

The stand-in runs no survey, so the programs raise the summary's bytes themselves.
"""

import ctypes
from pathlib import Path

import pytest
from stand_in_gpu import MIB, STREAM


@pytest.fixture
def cubin(build):
    return str(build("programs/two_stores.cu", "nvcc -cubin -arch=sm_90"))


def test_there_is_no_summary_without_machine_code(on_stand_in):
    def program(gpu):
        gpu.launch(gpu.kernel("work"), gpu.allocate(16 * MIB))
        assert gpu.summary_place() == (0, 0, 0)
        assert gpu.new_calls("gputally_summarise") == []

    on_stand_in(program)


def test_surveys_are_of_large_blocks_and_grow_rarer(on_stand_in, cubin):
    def program(gpu, cubin):
        kernel = gpu.kernel("scribble", Path(cubin).read_bytes())

        def surveyed_launches(pointer):
            surveys = {}
            for number in range(20):
                gpu.launch(kernel, pointer, stream=STREAM)
                for stream, grid_width, *_ in gpu.new_calls("gputally_summarise"):
                    assert int(stream, 16) == STREAM
                    surveys[number] = int(grid_width.lstrip("("))
            return surveys

        # A byte speaks of two regions of 64 KiB, so the last region has none of its own.
        assert surveyed_launches(gpu.allocate(8 * MIB) + 100) == dict.fromkeys([0, 1, 2, 4, 8, 16], 127)
        assert list(surveyed_launches(gpu.allocate(MIB))) == [4, 8, 16]
        assert surveyed_launches(gpu.allocate(MIB // 8)) == {}

    on_stand_in(program, cubin)


@pytest.mark.parametrize("is_in_stream", [False, True])
def test_freeing_and_allocating_lower_the_summary(on_stand_in, cubin, is_in_stream):
    def program(gpu, cubin, is_in_stream):
        kernel = gpu.kernel("scribble", Path(cubin).read_bytes())
        gpu.launch(kernel, gpu.allocate(100))
        start, first, count = gpu.summary_place()
        summary = (ctypes.c_uint8 * count).from_address(start)

        def values_round(block):
            """From the region before the block to its last."""
            gpu.launch(kernel, gpu.host, stream=STREAM)
            gpu.wait()
            index = (block >> 16) - first
            return summary[index - 1 : index + 128]

        ctypes.memset(start, 2, count)
        block = gpu.result_of("cuMemAllocAsync", 8 * MIB, STREAM) if is_in_stream else gpu.allocate(8 * MIB)
        assert values_round(block) == [0] * 129
        assert summary[0] == summary[count - 1] == 2

        ctypes.memset(start, 2, count)
        gpu.cuMemsetD8_v2(block, 0, 8 * MIB)
        assert values_round(block)[1:127] == [2] * 126  # a write takes nothing away
        gpu.cuMemFreeAsync(block, STREAM) if is_in_stream else gpu.cuMemFree_v2(block)
        assert values_round(block) == [0] * 129

    on_stand_in(program, cubin, is_in_stream)
