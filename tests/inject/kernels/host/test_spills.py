"""While a kernel runs on, the host's memory makes up for what the checker cannot give back. No GPU is needed."""

import pytest
from stand_in_gpu import KERNELS, MIB, OUT_OF_MEMORY, STREAM, packed, words

SPILLED = "partly in the host's memory"


def test_each_kind_of_allocation_fits_beside_a_kernel(on_stand_in):
    def program(gpu):
        first = gpu.allocate(300 * MIB + 100)  # with its shadow it leaves some 120 MiB, of 196
        gpu.launch(gpu.kernel("work"), stream=STREAM)
        gpu.hold_events()
        gpu.cuMemAlloc_v2(words(0), 220 * MIB, gives=OUT_OF_MEMORY)  # it would fail natively too
        gpu.new_journal()

        pooled = gpu.result_of("cuMemAllocAsync", 150 * MIB + 100, STREAM)
        assert gpu.new_calls("create") == [["host", str(152 * MIB)]]
        assert gpu.window(pooled).end == 150 * MIB + 100 and gpu.shadow(pooled + 150 * MIB + 96, 8) == "4w 4-"
        gpu.cuMemAlloc_v2(words(0), 150 * MIB, gives=OUT_OF_MEMORY)  # the host has made up for all that is held
        gpu.cuMemFreeAsync(pooled, STREAM)
        gpu.hold_events(False)
        gpu.launch(gpu.kernel("work"), stream=STREAM)
        gpu.result_of("cuMemAllocAsync", 100, STREAM)  # this trims the quarantine
        assert gpu.new_calls("release") == [[]]

        gpu.hold_events()
        pitch = words(0)
        pitched = gpu.result_of("cuMemAllocPitch_v2", pitch, 1000, 150 * 1024, 4)
        assert (pitch[0], gpu.window(pitched).end) == (1024, 150 * MIB)
        assert gpu.shadow(first + 4 * MIB, 8) == "8u"
        gpu.hold_events(False)
        gpu.new_journal()
        gpu.cuMemFree_v2(pitched)
        assert gpu.new_calls("release") == [[]]

    assert SPILLED in on_stand_in(program).unchecked


def test_physical_memory_comes_from_the_host(on_stand_in):
    def program(gpu):
        gpu.allocate(300 * MIB + 100)
        gpu.launch(gpu.kernel("work"), stream=STREAM)
        gpu.hold_events()
        gpu.cuMemRelease(gpu.result_of("cuMemCreate", 150 * MIB, packed("4i2Q", 1, 0, 1, 0, 0, 0), 0))
        assert gpu.new_calls("create") == [["host", str(150 * MIB)]]
        gpu.hold_events(False)

    assert SPILLED in on_stand_in(program).unchecked


@pytest.mark.parametrize("ending", ["pressure", "reset"])
def test_a_spill_that_bypasses_the_quarantine_is_freed_later(on_stand_in, ending):
    def program(gpu, ending):
        gpu.allocate(200 * MIB + 100)
        gpu.launch(gpu.kernel("work"), stream=STREAM)
        gpu.cuStreamBeginCapture_v2(STREAM, 0)  # nothing may wait for the device now
        start = gpu.allocate(280 * MIB)
        assert [kind for kind, _ in gpu.new_calls("create")] == ["device", "host"]
        gpu.cuMemFree_v2(start)
        assert not gpu.new_calls("release")
        gpu.cuStreamEndCapture(STREAM, words(0))
        if ending == "pressure":
            gpu.allocate(200 * MIB)
        else:
            gpu.cuDevicePrimaryCtxReset_v2(0)
        assert gpu.new_calls("release") == [[], []]

    on_stand_in(program, ending)


def test_the_host_makes_up_for_the_heaps_records(on_stand_in):
    def program(gpu):
        image = KERNELS.read_bytes()
        image += b""".extern .func free(.param .b64 p);
            .entry frees(.param .u64 p) { .reg .b64 a; ld.param.u64 a, [p];
            { .param .b64 q; st.param.b64 [q], a; call free, (q); } }"""
        gpu.launch(gpu.kernel("work", image))
        gpu.share_device()
        free_without_records = gpu.shared_count.value
        gpu.launch(gpu.kernel("frees", image))
        assert gpu.shared_count.value < free_without_records - 4 * MIB
        gpu.allocate(free_without_records - 2 * MIB)

    assert SPILLED in on_stand_in(program).unchecked


def test_a_busy_neighbour_is_made_up_for_too(on_stand_in):
    def program(gpu):
        import subprocess
        import sys

        gpu.share_device()
        gpu.allocate(280 * MIB + 100)
        gpu.launch(gpu.kernel("work"), stream=STREAM)
        gpu.hold_events()
        neighbour = f"from stand_in_gpu import *; gpu = Gpu(); gpu.share_device(); gpu.allocate({170 * MIB})"
        subprocess.run([sys.executable, "-S", "-c", neighbour], check=True, timeout=30)
        gpu.hold_events(False)

    assert SPILLED in on_stand_in(program).unchecked
