"""What counts as written after a kernel that has no checks. No GPU is needed."""

import ctypes
import mmap

from stand_in_gpu import MIB, NO_PTX, STREAM, packed, words


def test_a_kernel_reaches_what_it_is_given(on_stand_in):
    def program(gpu):
        kernel = gpu.vendor_kernel("told_apart")

        def after(launch):
            given, other = gpu.allocate(100), gpu.allocate(100)
            launch(given)
            gpu.wait()
            return gpu.shadow(given, 100), gpu.shadow(other, 100)

        def in_one_buffer(given):
            buffer, size = packed("=IQ", 7, given), words(12)
            extras = words(1, ctypes.addressof(buffer), 2, ctypes.addressof(size), 0)
            gpu.cuLaunchKernel(kernel, 1, 1, 1, 32, 1, 1, 0, 0, 0, extras)

        def in_graph(given):
            gpu.cuStreamBeginCapture_v2(STREAM, 0)
            gpu.launch(kernel, given, stream=STREAM)
            gpu.cuStreamEndCapture(STREAM, words(0))
            gpu.cuGraphLaunch(1, STREAM)

        for launch in (lambda given: gpu.launch(kernel, 0, given), in_one_buffer, in_graph):
            assert after(launch) == ("100w", "100u")
        pinned = gpu.result_of("cuMemAllocHost_v2", 64)
        pages = mmap.mmap(-1, 4096)
        pageable = ctypes.addressof(ctypes.c_char.from_buffer(pages))
        for doubtful in (lambda given: given - MIB, lambda _: pinned, lambda _: pageable):
            assert after(lambda given, doubtful=doubtful: gpu.launch(kernel, doubtful(given))) == ("100w", "100w")
        assert after(lambda given: gpu.launch(gpu.vendor_kernel("other"), given)) == ("100w", "100w")
        own = gpu.kernel("told_apart", NO_PTX)
        assert after(lambda given: gpu.launch(own, given)) == ("100w", "100w")

    on_stand_in(program)


def test_a_kernel_reaches_the_blocks_whose_addresses_were_stored(on_stand_in):
    def program(gpu):
        kernel, table = gpu.vendor_kernel("told_apart"), gpu.allocate(33 * MIB, written=True)

        def after(store, launch=lambda: gpu.launch(kernel)):
            stored, other = gpu.allocate(100), gpu.allocate(100)
            store(stored)
            launch()
            gpu.wait()
            return gpu.shadow(stored, 100), gpu.shadow(other, 100)

        def upload(pointer):
            gpu.cuMemcpyHtoD_v2(table, packed("=IQ", 0, pointer), 12)

        assert after(upload) == after(lambda stored: upload(stored - 8)) == ("100w", "100u")
        assert after(lambda stored: gpu.cuStreamWriteValue64_v2(0, table, stored, 0)) == ("100w", "100u")
        assert after(lambda _: gpu.cuMemcpyDtoD_v2(table, table + 8, 8)) == ("100u", "100u")
        large = ctypes.create_string_buffer(33 * MIB)
        assert after(lambda _: gpu.cuMemcpyHtoD_v2(table, large, 33 * MIB)) == ("100w", "100w")
        assert after(lambda _: None) == ("100u", "100u")

        pinned = gpu.result_of("cuMemAllocHost_v2", 64)
        assert after(lambda _: upload(pinned)) == after(lambda _: None) == ("100w", "100w")
        gpu.cuMemFreeHost(pinned)
        gpu.cuStreamBeginCapture_v2(STREAM, 0)
        gpu.launch(kernel, stream=STREAM)
        gpu.cuStreamEndCapture(STREAM, words(0))
        assert after(upload, lambda: gpu.cuGraphLaunch(1, STREAM)) == ("100w", "100u")

    on_stand_in(program)


def test_a_checked_kernel_may_store_the_pointers_that_it_is_given(on_stand_in):
    def program(gpu):
        for bits, target, expected in (32, "p", "100u"), (64, "p", "100w"), (64, "variable", "100w"):
            text = f""".version 7.0\n.target sm_70\n.address_size 64\n.global .u64 variable;
                .visible .entry told_store(.param .u64 a, .param .u64 b) {{
                  .reg .b64 p; .reg .b{bits} v; ld.param.u64 p, [a]; ld.param.u{bits} v, [b];
                  st.global.u{bits} [{target}], v; ret; }}"""
            given, other = gpu.allocate(100), gpu.allocate(100)
            gpu.launch(gpu.kernel("told_store", text.encode()), gpu.allocate(8), given)
            gpu.launch(gpu.vendor_kernel("told_apart"))
            gpu.wait()
            assert (gpu.shadow(given, 100), gpu.shadow(other, 100)) == (expected, "100u")

    on_stand_in(program)
