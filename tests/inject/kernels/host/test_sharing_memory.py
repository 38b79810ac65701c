"""The checker shares the device's memory with the program, and others may write it unseen. No GPU is needed."""

import ctypes

import pytest
from stand_in_gpu import MIB, NOT_FOUND, OUT_OF_MEMORY, STREAM, words


@pytest.mark.parametrize(
    ("size", "lost"), [(2 * MIB, "padding"), (2 * MIB - 512, "shadow"), (100 * MIB + 100, "unwritten")]
)
def test_all_that_is_offered_can_be_had(on_stand_in, size, lost):
    def program(gpu, size):
        offered = gpu.result_of("cuMemGetInfo_v2", words(0))
        assert offered >= 512 * MIB - 300 * MIB
        first = gpu.allocate(100)
        for _ in range(offered // size):
            last = gpu.allocate(size)
        assert gpu.window(last).end == size
        while gpu.call("cuMemAlloc_v2", words(0), 8 * MIB - 512) != OUT_OF_MEMORY:
            pass
        assert gpu.result_of("cuMemGetInfo_v2", words(0)) < 8 * MIB  # the checker has nothing left to give
        assert gpu.window(first).end == 100

    assert lost in on_stand_in(program, size).unchecked


def test_what_the_checker_would_give_up_counts_as_free(on_stand_in):
    def program(gpu):
        before = gpu.result_of("cuMemGetInfo_v2", words(0))
        gpu.cuMemFree_v2(gpu.allocate(100 * MIB))
        assert gpu.result_of("cuMemGetInfo_v2", words(0)) == before

    assert "ran short" not in on_stand_in(program).unchecked


def test_the_quarantine_goes_first_and_then_initialisation(on_stand_in):
    def program(gpu, last_size):
        size = 100 * MIB + 100
        start, freed = gpu.allocate(size), gpu.allocate(50 * MIB)
        gpu.cuMemFree_v2(freed)
        gpu.cuMemAlloc_v2(words(0), 600 * MIB, gives=OUT_OF_MEMORY)  # nothing would help
        gpu.result_of("cuMemAllocManaged", last_size, 1)
        state = "u" if last_size < 380 * MIB else "w"
        assert (gpu.shadow(start, 8), gpu.shadow(start + size - 4, 8)) == (f"8{state}", f"4{state} 4-")

    unchecked = on_stand_in(program, 340 * MIB).unchecked
    assert "freed blocks" in unchecked and "unwritten" not in unchecked
    unchecked = on_stand_in(program, 380 * MIB).unchecked
    assert "unwritten" in unchecked and "no room" not in unchecked


@pytest.mark.parametrize(("mebibytes", "result"), [(20, 0), (170, 0), (260, OUT_OF_MEMORY)])
def test_a_neighbour_on_the_gpu_gets_the_shadows_memory_if_that_helps(on_stand_in, mebibytes, result):
    def program(gpu, mebibytes, result):
        import subprocess
        import sys

        gpu.share_device()
        start = gpu.allocate(280 * MIB + 100)
        neighbour = "from stand_in_gpu import *; gpu = Gpu(); gpu.share_device(); "
        neighbour += f"gpu.cuMemAllocManaged(words(0), {mebibytes * MIB + 100}, 1, gives={result})"
        subprocess.run([sys.executable, "-S", "-c", neighbour], check=True, timeout=30)
        assert gpu.shadow(start + 4 * MIB, 8) == ("8w" if mebibytes == 170 else "8u")

    assert ("unwritten" in on_stand_in(program, mebibytes, result).unchecked) == (mebibytes == 170)


def test_a_nearly_full_gpu_gets_the_shadows_memory_back_unasked(on_stand_in):
    def program(gpu):
        import time

        gpu.share_device()
        start = gpu.allocate(200 * MIB + 100)
        gpu.cuMemFree_v2(gpu.allocate(4 * MIB))
        gpu.shared_count.value = MIB  # another program has taken the rest
        deadline = time.monotonic() + 30
        while gpu.shared_count.value < 50 * MIB:
            assert time.monotonic() < deadline
            time.sleep(0.05)
        assert (gpu.shadow(start + 4 * MIB, 8), gpu.shadow(start + 200 * MIB + 96, 8)) == ("8w", "4w 4-")

    assert "unwritten" in on_stand_in(program).unchecked


def test_padding_has_a_budget_that_frees_restore(on_stand_in):
    def program(gpu):
        starts = [gpu.result_of("cuMemAllocManaged", 2 * MIB, 1) for _ in range(98)]
        assert [gpu.real_size(start) // MIB for start in starts] == [4] * 96 + [2] * 2
        assert gpu.window(starts[97])[:2] == (-2 * MIB, 2 * MIB)  # it may be the end of the one before
        assert gpu.real_size(gpu.allocate(100)) == 1024
        assert gpu.real_size(gpu.allocate(3 * MIB)) == 4 * MIB  # the driver would leave that unused
        assert gpu.real_size(gpu.allocate(3 * MIB // 2)) == 3 * MIB // 2  # it would use the rest of this page
        for start in starts[:2]:
            gpu.cuMemFree_v2(start)
        assert gpu.real_size(gpu.allocate(2 * MIB)) == 4 * MIB

    assert "there was no room for their padding" in on_stand_in(program).unchecked


def test_an_importer_does_not_see_the_padding(on_stand_in):
    def program(gpu):
        class Handle(ctypes.Structure):
            _fields_ = (("words", ctypes.c_uint64 * 8),)

        handle, size = Handle(), words(0)
        gpu.cuIpcGetMemHandle(ctypes.byref(handle), gpu.allocate(4 * MIB))
        imported = gpu.result_of("cuIpcOpenMemHandle_v2", handle, 0)
        gpu.cuMemGetAddressRange_v2(words(0), size, imported + 8)
        assert (size[0], gpu.result_of("cuPointerGetAttribute", 12, imported)) == (4 * MIB, 4 * MIB)
        gpu.cuMemGetAddressRange_v2(words(0), size, imported + 4 * MIB, gives=NOT_FOUND)
        assert gpu.real_size(imported) == 6 * MIB
        gpu.cuIpcCloseMemHandle(imported)

    on_stand_in(program)


def test_pools_that_the_host_reaches_count_as_written(on_stand_in):
    def program(gpu):
        managed_pool, host_pool, device_pool = 1, 2, 3
        for pool, state in [(managed_pool, "w"), (host_pool, "w"), (device_pool, "u")]:
            assert gpu.shadow(gpu.result_of("cuMemAllocFromPoolAsync", 100, pool, STREAM), 101) == f"100{state} 1-"

    on_stand_in(program)


def test_a_context_that_is_opened_to_network_cards_counts_as_written(on_stand_in):
    def program(gpu):
        start = gpu.allocate(100)
        gpu.cuCtxSetFlags(4)
        assert gpu.shadow(start, 101) == "100u 1-"
        gpu.cuCtxSetFlags(0x80)  # CU_CTX_SYNC_MEMOPS
        assert gpu.shadow(start, 101) == gpu.shadow(gpu.allocate(100), 101) == "100w 1-"

    assert "a network card may write any block" in on_stand_in(program).unchecked


def test_what_cufile_reads_counts_as_written(on_stand_in, build):
    def program(gpu, path):
        cufile = ctypes.CDLL(path)
        start, queued = gpu.allocate(100), gpu.allocate(100)
        file = words(0)
        with open("program.py") as opened:
            cufile.cuFileHandleRegister(file, words(1, opened.fileno()))
            for function, offset in [(cufile.cuFileRead, 8), (cufile.cuFileWrite, 60)]:
                function(*map(ctypes.c_uint64, (file[0], start, 20, 0, offset)))
            cufile.cuFileReadAsync(*map(ctypes.c_uint64, (file[0], queued)), *(words(8) for _ in range(4)), None)
            cufile.cuFileHandleDeregister(ctypes.c_uint64(file[0]))
        assert (gpu.shadow(start, 100), gpu.shadow(queued, 101)) == ("8u 20w 72u", "100w 1-")

    library = build("stand_in/cufile.c", "gcc -shared -fPIC -Wl,-soname,libcufile.so.0", "libcufile.so.0")
    on_stand_in(program, str(library))
