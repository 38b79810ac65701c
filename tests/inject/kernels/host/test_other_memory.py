"""Virtual memory, the memory of graphs and the device's heap, and calls that are newer than the checker."""

import subprocess

import pytest
from stand_in_gpu import KERNELS, MIB, NO_PTX, OUTSIDE_BLOCK, OUTSIDE_WINDOW, STREAM, packed, words
from test_faults import faults, related


def test_mappings_that_touch_are_one_range(on_stand_in):
    def program(gpu):
        start, work = 1 << 42, gpu.kernel("work")
        gpu.cuMemAddressReserve(words(0), 16 * MIB, 0, start, 0)
        for offset in (0, 2 * MIB, 8 * MIB):
            gpu.cuMemMap(start + offset, 2 * MIB, 0, 1, 0)  # mapped
        gpu.cuMemsetD8_v2(start, 0, 4 * MIB)
        gpu.launch(work, start)
        window = gpu.window(start)
        assert (window.end, window.ready_end) == (16 * MIB, 0)
        assert gpu.shadow(start + 4 * MIB - 4, 4) == "4w"
        gpu.fault(work, 11, OUTSIDE_BLOCK, start + 4 * MIB, window.serial)
        gpu.wait()
        gpu.cuMemUnmap(start, 4 * MIB)  # unmapped
        gpu.launch(work, start)
        gpu.fault(work, 10, OUTSIDE_BLOCK, start + 8, window.serial)
        gpu.wait()
        gpu.cuMemUnmap(start + 8 * MIB, 2 * MIB)
        gpu.cuMemAddressFree(start, 16 * MIB)
        assert gpu.window(start) is None

    found = {finding["kind"]: finding for finding in faults(on_stand_in(program))}
    assert "offset 4194304 of a block of 4.2 MB, which is 4 bytes past" in found["out-of-bounds"]["message"]
    assert [line.split("# ")[1] for line in related(found["use-after-free"], "freed", __file__)] == ["unmapped"]
    assert [line.split("# ")[1] for line in related(found["use-after-free"], "acquired", __file__)] == ["mapped"]


def test_an_array_may_go_on_in_the_next_reservation(on_stand_in):
    def program(gpu):
        start, work = 1 << 42, gpu.kernel("work")
        for address in (start, start + 2 * MIB):
            gpu.cuMemAddressReserve(words(0), 2 * MIB, 0, address, 0)
            gpu.cuMemMap(address, 2 * MIB, 0, 1, 0)
            gpu.launch(work, start)
        assert gpu.window(start).end == 4 * MIB
        gpu.fault(work, 11, OUTSIDE_WINDOW, start + 2 * MIB, gpu.window(start).serial)  # as a graph's kernel might
        gpu.wait()

    assert faults(on_stand_in(program)) == []


def test_a_graphs_allocation_has_bounds_and_a_lifetime(on_stand_in):
    def program(gpu):
        graph, node, work = gpu.result_of("cuGraphCreate", 0), words(*[0] * 13, 100, 0), gpu.kernel("work")
        gpu.cuGraphAddMemAllocNode(words(0), graph, 0, 0, node)
        size, start = node[13:]
        assert (size, gpu.new_calls("plan"), gpu.shadow(start, 104)) == (100, [["1024"]], "100w 4-")
        gpu.cuGraphAddMemFreeNode(words(0), graph, 0, 0, start)  # the release
        runnable = gpu.result_of("cuGraphInstantiateWithFlags", graph, 0)
        gpu.cuGraphDestroy(graph)
        for _ in range(2):
            gpu.cuGraphLaunch(runnable, STREAM)
            assert gpu.window(start).end == 100
            gpu.launch(work, start, stream=STREAM)
            assert gpu.window(start) == "freed"
        gpu.fault(work, 11, OUTSIDE_WINDOW, start + 8, gpu.window_words(start)[4])
        gpu.wait()
        gpu.cuGraphExecDestroy(runnable)
        gpu.allocate(100)
        assert gpu.window(start) is None

    (finding,) = faults(on_stand_in(program))
    assert finding["kind"] == "use-after-free"
    assert [line.split("# ")[1] for line in related(finding, "freed", __file__)] == ["the release"]


def test_a_graphs_allocations_at_one_address_get_the_largest_size(on_stand_in):
    def program(gpu):
        graph = gpu.result_of("cuGraphCreate", 0)
        for size in (100, 3000, 50):
            node = words(*[0] * 13, size, 0)
            gpu.cuGraphAddMemAllocNode(words(0), graph, 0, 0, node)
            gpu.cuGraphAddMemFreeNode(words(0), graph, 0, 0, node[14])
        gpu.cuGraphLaunch(gpu.result_of("cuGraphInstantiateWithFlags", graph, 0), STREAM)
        gpu.launch(gpu.kernel("work"), node[14], stream=STREAM)
        assert (gpu.shadow(node[14], 3004), gpu.window(node[14]).end) == ("3000w 4-", 3000)

    on_stand_in(program)


@pytest.mark.parametrize("has_unchecked_kernel", [False, True])
def test_the_heap_is_followed_while_all_kernels_are_checked(on_stand_in, has_unchecked_kernel):
    def program(gpu, has_unchecked_kernel):
        image = KERNELS.read_bytes()
        image += b""".extern .func free(.param .b64 p);
            .entry frees(.param .u64 p) { .reg .b64 a; ld.param.u64 a, [p];
            { .param .b64 q; st.param.b64 [q], a; call free, (q); } }"""
        gpu.launch(gpu.kernel("work", image))
        assert gpu.call("stand_in_heap_pages") == 0
        gpu.launch(gpu.kernel("frees", image))
        assert gpu.call("stand_in_heap_pages") >= 4
        if has_unchecked_kernel:
            gpu.launch(gpu.kernel("other", NO_PTX))

    outcome = on_stand_in(program, has_unchecked_kernel)
    assert ("the device's malloc and free" in outcome.unchecked) == has_unchecked_kernel


def test_the_newest_copies_are_followed(on_stand_in):
    def program(gpu):
        import ctypes

        plain, boxed, added, changed = (gpu.allocate(64) for _ in range(4))
        gpu.cuMemcpyWithAttributesAsync(plain + 8, gpu.host, 16, 0, STREAM)
        gpu.cuMemcpy3DWithAttributesAsync(words(1, gpu.host, 0, 0, 0, 1, boxed, 16, 0, 0, 8, 2, 1, 0), 0, STREAM)
        for target in (added, changed):
            arrays = words(target, target + 32), words(gpu.host, gpu.host), words(4, 8)
            node = packed("i12x4Q", 14, 2, *map(ctypes.addressof, arrays))
            if target == added:
                gpu.cuGraphAddNode_v3(words(0), 1, 0, 0, 0, node)
            else:
                gpu.cuGraphNodeSetParams_v2(1, node)
        gpu.wait()
        assert (gpu.shadow(plain, 64), gpu.shadow(boxed, 64)) == ("8u 16w 40u", "8w 8u 8w 40u")
        assert gpu.shadow(added, 64) == gpu.shadow(changed, 64) == "4w 28u 8w 24u"

    assert "unwritten" not in on_stand_in(program).unchecked


@pytest.mark.parametrize(("node_type", "shadow"), [(5, "64u"), (18, "64w"), (99, "64w")])
def test_an_unknown_node_may_write_anything(on_stand_in, node_type, shadow):
    def program(gpu, node_type, shadow):
        gpu.cuGraphAddNode_v3(words(0), 1, 0, 0, 0, packed("i252x", node_type))
        start = gpu.allocate(64)
        gpu.cuGraphLaunch(1, STREAM)
        gpu.wait()
        assert gpu.shadow(start, 64) == shadow

    outcome = on_stand_in(program, node_type, shadow)
    assert (f"nodes of type {node_type}" in outcome.unchecked) == (shadow == "64w")


@pytest.mark.parametrize("found_by", ["dlsym", "cuGetProcAddress", "the linker"])
def test_an_unknown_call_may_write_anything(on_stand_in, tmp_path, found_by):
    source = "int cuMemTeleportAsync(void); int teleport(void) { return cuMemTeleportAsync(); }"
    command = ["gcc", "-shared", "-fPIC", "-xc", "-", "-o", "linked.so"]
    subprocess.run(command, input=source, text=True, check=True, cwd=tmp_path)

    def program(gpu, found_by):
        import ctypes
        import os

        start = gpu.allocate(64)
        if found_by == "dlsym":
            call = gpu.driver.cuMemTeleportAsync
        elif found_by == "cuGetProcAddress":
            address = words(0)
            gpu.cuGetProcAddress(b"cuMemTeleportAsync", address, 14000, 0)
            call = ctypes.CFUNCTYPE(ctypes.c_int)(address[0])
        else:
            ctypes.CDLL(os.environ["STAND_IN"], ctypes.RTLD_GLOBAL)
            call = ctypes.CDLL("./linked.so").teleport
        gpu.cuMemGetTeleportRange()
        assert gpu.shadow(start, 64) == "64u"
        assert call() == 0 and len(gpu.new_calls("cuMemTeleportAsync")) == 1
        assert gpu.shadow(start, 64) == "64w"

    unchecked = on_stand_in(program, found_by).unchecked
    assert "does not know cuMemTeleportAsync" in unchecked and "TeleportRange" not in unchecked
