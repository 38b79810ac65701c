"""The checks of what cuBLAS, cuBLASLt and NCCL calls read and write. No GPU is needed."""

import ctypes
import re

import pytest
from stand_in_gpu import NO_PTX, STREAM, packed, words
from stand_in_libraries import (
    AS_IS,
    COMPUTE_IN_FLOAT,
    FLOAT,
    HALF,
    LOWER,
    MINUS_ZERO,
    NCCL_FLOAT,
    ONE,
    TRANSPOSED,
    UPPER,
    ZERO,
    Libraries,
)


@pytest.fixture
def with_libraries(on_stand_in, build, monkeypatch):
    """As on_stand_in. Under a name of NVIDIA's, the stand-in's own calls count as a library's."""

    def with_libraries(function, *arguments, name="libcublas.so.13"):
        library = build("stand_in/library_work.c", "gcc -g -shared -fPIC", name)
        monkeypatch.setenv("STAND_IN_LIBRARIES", str(library))
        return on_stand_in(function, *arguments, imports=["stand_in_libraries"])

    return with_libraries


def messages(outcome):
    """In the order of their lines, at which all must be."""
    assert all(finding["location"]["file"].endswith("program.py") for finding in outcome.findings)
    ordered = sorted(outcome.findings, key=lambda finding: finding["location"]["line"])
    return [f"{each['severity']} {each['kind']}: {each['message']}" for each in ordered]


def test_exactly_the_outputs_of_blas_count_as_written(with_libraries):
    def program(gpu):
        blas, a = Libraries(gpu), gpu.allocate(256, written=True)
        bystander = gpu.allocate(16)

        def after(call, size):
            out = gpu.allocate(size)
            call(out)
            gpu.wait()
            return gpu.shadow(out, size)

        assert after(lambda c: blas.gemm(a, a, c, ldc=5), 56) == "16w 4u 16w 4u 16w"
        assert after(lambda c: blas.gemm(a, a, c, beta=MINUS_ZERO, k=0), 52) == "48w 4u"
        assert after(lambda c: blas.gemm(a, a, c, m=0), 8) == "8u"
        assert after(lambda c: blas.gemm(a, a, c, ldc=3, gives=7), 8) == "8u"
        assert after(lambda y: blas.cublasScopy_v2_64(3, a, 1, y, -2), 20) == "4w 4u 4w 4u 4w"
        assert after(lambda x: blas.cublasSscal_v2(2 + (1 << 32), ZERO, x, 1), 12) == "8w 4u"
        assert after(lambda c: blas.cublasSsyrk_v2(UPPER, AS_IS, 3, 1, ONE, a, 3, ZERO, c, 3), 36) == "4w 8u 8w 4u 12w"
        assert after(lambda c: blas.cublasSsyrk_v2(LOWER, AS_IS, 3, 1, ONE, a, 3, ZERO, c, 3), 36) == "12w 4u 8w 8u 4w"
        inputs = (TRANSPOSED, AS_IS, 2, 2, 2, ONE, a, FLOAT, 2, 0, a, FLOAT, 2, 0, ZERO)
        batch = after(lambda c: blas.cublasGemmStridedBatchedEx(*inputs, c, HALF, 2, 6, 2, COMPUTE_IN_FLOAT, 0), 20)
        assert batch == "8w 4u 8w"
        table = blas.table(a, a)
        inputs = (AS_IS, AS_IS, 1, 1, 1, ONE, table, 1, table, 1, ZERO)
        assert after(lambda c: blas.cublasSgemmBatched(*inputs, blas.table(c + 8, c), 1, 2), 12) == "4w 4u 4w"
        assert after(lambda result: blas.cublasSdot_v2(4, a, 1, a, 1, result), 8) == "8u"
        blas.handle[1] = 1  # the scalars are on the device
        assert after(lambda result: blas.cublasSdot_v2(4, a, 1, a, 1, result), 8) == "4w 4u"
        blas.handle[1] = 0
        blas.launches(0)
        assert after(lambda c: blas.gemm(a, a, c, ldc=5), 56) == "16w 4u 16w 4u 16w"
        assert gpu.shadow(bystander, 16) == "16u"

    assert messages(with_libraries(program)) == []


def test_what_is_not_read_need_not_be_written_or_exist(with_libraries):
    def program(gpu):
        blas, a = Libraries(gpu), gpu.allocate(256, written=True)

        def with_elements(size, *indices):
            start = gpu.allocate(4 * size)
            for index in indices:
                gpu.cuMemsetD32_v2(start + 4 * index, 0, 1)
            return start

        blas.gemm(0, 0, gpu.allocate(48), alpha=ZERO, beta=ONE)
        blas.cublasStrsv_v2(LOWER, AS_IS, 1, 3, with_elements(6, 1, 2, 5), 3, a, 1)
        blas.cublasSgbmv_v2(AS_IS, 2, 5, 0, 1, ONE, with_elements(5, 1, 2, 3, 4), 2, a, 1, ZERO, gpu.allocate(8), 1)
        blas.cublasSdot_v2(2, with_elements(4, 0, 3), 3, a, 0, gpu.host)
        blas.cublasScopy_v2_64(4, gpu.allocate(16), 1, a, 1)
        blas.cublasSetWorkspace_v2(gpu.allocate(1 << 20), 1 << 20)
        first, second = gpu.allocate(16), gpu.allocate(16)
        inputs = (AS_IS, AS_IS, 2, 2, 2, ONE, a, FLOAT, 2, 0, a, FLOAT, 2, 0, ZERO)
        blas.cublasGemmStridedBatchedEx(*inputs, first, FLOAT, 2, (second - first) // 4, 2, COMPUTE_IN_FLOAT, 0)
        blas.stand_in_solve(gpu.allocate(8))
        factors = gpu.allocate(8, written=True)
        ctypes.memmove(factors, packed("2f", 1, 0), 8)
        blas.handle[1] = 1
        blas.gemm(a, a, gpu.allocate(48), alpha=factors, beta=factors + 4)
        gpu.wait()

    outcome = with_libraries(program)
    assert messages(outcome) == []
    assert not any("1,048,576" in finding["message"] for finding in outcome.report["findings"])


@pytest.mark.parametrize("name", ["libcublas.so.13", "librenamed.so"])
def test_each_faulty_argument_is_one_finding_at_the_call(with_libraries, name):
    def program(gpu):
        blas, a = Libraries(gpu), gpu.allocate(256, written=True)
        blas.gemm(gpu.allocate(28, written=True), a, a)
        short = gpu.allocate(44)
        blas.launches(gpu.kernel("scribble", NO_PTX), short, 44)
        blas.gemm(a, a, short)
        blas.launches(gpu.vendor_kernel("told_by_library"))
        blas.gemm(a, short, a)
        blas.gemm(a, a, gpu.allocate(48), beta=ONE)
        partly = gpu.allocate(24)
        gpu.cuMemsetD8_v2(partly, 0, 17)
        blas.gemm(a, partly, a)
        blas.gemm(a, partly, a)
        freed = gpu.allocate(16, written=True)
        gpu.cuMemFree_v2(freed)
        blas.cublasSaxpy_v2(4, ONE, a, 1, freed, 1)
        blas.cublasSscal_v2(4, ONE, 4096, 1)
        table = blas.table(a, a)
        inputs = (AS_IS, AS_IS, 2, 2, 2, ONE, table, 2, table, 2, ZERO)
        blas.cublasSgemmBatched(*inputs, blas.table(a, gpu.allocate(12)), 2, 2)
        blas.cublasSgemmBatched(*inputs, blas.table(a), 2, 2)
        blas.cublasSetWorkspace_v2(a, 512)
        gpu.wait()
        gpu.cuMemFree_v2(short)

    found = [each for each in messages(with_libraries(program, name=name)) if " leak: " not in each]
    assert found == [
        "error out-of-bounds: cublasSgemm reads A across 32 bytes from offset 0 of a block of 28 bytes, which is 4 "
        "bytes past its end",
        "error out-of-bounds: cublasSgemm writes C across 48 bytes from offset 0 of a block of 44 bytes, which is 4 "
        "bytes past its end",
        "error uninitialized-read: cublasSgemm reads an element of C that nothing has written, at offset 0 of a block "
        "of 48 bytes",
        "error uninitialized-read: cublasSgemm reads an element of B that nothing has written, at offset 20 of a block "
        "of 24 bytes",
        "error use-after-free: cublasSaxpy updates y across 16 bytes from offset 0 of a block of 16 bytes that is "
        "already gone",
        "error out-of-bounds: cublasSscal updates x across 16 bytes from address 0x1000, which is in no block",
        "error out-of-bounds: cublasSgemmBatched writes Carray across 16 bytes from offset 0 of a block of 12 bytes, "
        "which is 4 bytes past its end",
        "error out-of-bounds: cublasSgemmBatched reads Carray across 16 bytes from offset 0 of a block of 8 bytes, "
        "which is 8 bytes past its end",
        "warning out-of-bounds: cublasSetWorkspace may write workspace across 512 bytes from offset 0 of a block of "
        "256 bytes, which is 256 bytes past its end",
    ]


def test_a_captured_call_is_checked_in_its_graph(with_libraries):
    def program(gpu):
        blas, a, c = Libraries(gpu), gpu.allocate(256, written=True), gpu.allocate(48)
        gpu.catch_up()  # the stand-in runs a kernel as soon as it is captured
        gpu.new_journal()
        gpu.cuStreamBeginCapture_v2(STREAM, 0)
        blas.gemm(a, a, a)
        blas.gemm(a, a, c, beta=ONE)
        gpu.cuStreamEndCapture(STREAM, words(0))
        launches = [name for name, *stream in gpu.new_journal() if stream == [hex(STREAM)]]
        assert launches == ["gputally_check_operands", "told_by_library"] * 2
        gpu.cuGraphLaunch(1, STREAM)
        gpu.wait()

    assert ["an element of C" in message for message in messages(with_libraries(program))] == [True]


def test_the_layouts_and_epilogues_of_cublaslt(with_libraries):
    def program(gpu):
        light, a = Libraries(gpu), gpu.allocate(160, written=True)
        epilogue, bias, aux, aux_leading, maximum, scale_of_a = 7, 8, 11, 12, 21, 17
        d, gradient, mask, largest = gpu.allocate(160), gpu.allocate(20), gpu.allocate(64), gpu.allocate(8)
        light.matmul(a, d, {epilogue: 256, bias: gradient, maximum: largest}, batches=2)
        light.matmul(a, d, {epilogue: 130, aux: mask, aux_leading: 128})
        assert gpu.shadow(d, 160) == " ".join(["16w 4u"] * 8)
        assert (gpu.shadow(gradient, 20), gpu.shadow(largest, 8)) == ("16w 4u", "4w 4u")
        assert gpu.shadow(mask, 64) == " ".join(["1w 15u"] * 4)
        light.matmul(a, d, {epilogue: 4, bias: gpu.allocate(12, written=True)})
        light.matmul(a, d, {scale_of_a: gpu.allocate(4)})
        light.matmul(a, d, batches=3)

        tiled, bystander = gpu.allocate(8), gpu.allocate(8)
        light.launches(gpu.vendor_kernel("told_by_library"), tiled)
        light.matmul(a, tiled, order=2)
        gpu.wait()
        assert (gpu.shadow(tiled, 8), gpu.shadow(bystander, 8)) == ("8w", "8u")

    found = messages(with_libraries(program))
    assert [re.search(r"cublasLtMatmul (.*?) (across|that)", each)[1] for each in found] == [
        "reads bias",
        "reads an element of the scale of A",
        "reads A",
    ]


@pytest.mark.parametrize("launches", [True, False])
def test_what_each_rank_of_nccl_writes(with_libraries, launches):
    def program(gpu, launches):
        nccl, sent = Libraries(gpu), gpu.allocate(64, written=True)
        if not launches:
            nccl.launches(0)
        ranks = words(1, 3)

        def written_by(name, *options, source=(sent,)):
            out = gpu.allocate(28)
            getattr(nccl, name)(*source, out, 2, NCCL_FLOAT, *options, ranks, 0)
            gpu.wait()
            return gpu.shadow(out, 28)

        assert written_by("ncclAllReduce", 0) == written_by("ncclReduceScatter", 0) == "8w 20u"
        assert written_by("ncclAllGather") == written_by("ncclAlltoAll") == written_by("ncclGather", 1) == "24w 4u"
        assert written_by("ncclGather", 0) == written_by("ncclReduce", 0, 2) == "28u"
        assert written_by("ncclBroadcast", 0, source=[0]) == written_by("ncclScatter", 2, source=[0]) == "8w 20u"
        assert (written_by("ncclBcast", 1, source=[]), written_by("ncclBcast", 0, source=[])) == ("28u", "8w 20u")
        assert (written_by("ncclSend", 0, source=[]), written_by("ncclRecv", 0, source=[])) == ("28u", "8w 20u")

        padded = gpu.allocate(16)
        nccl.ncclGroupStart()
        nccl.ncclGroupStart()
        nccl.ncclAllReduce(padded, padded, 4, NCCL_FLOAT, 0, ranks, 0)
        nccl.ncclGroupEnd()
        nccl.cublasSscal_v2(1, ZERO, padded, 1)
        gpu.wait()
        assert gpu.shadow(padded, 16) == "4w 12u"
        nccl.ncclGroupEnd()
        gpu.wait()
        assert gpu.shadow(padded, 16) == "16w"

        unwritten = gpu.allocate(16)
        nccl.ncclAllReduce(unwritten, unwritten, 4, NCCL_FLOAT, 0, ranks, 0)
        nccl.ncclReduceScatter(sent, sent, 6, NCCL_FLOAT, 0, ranks, 0)
        gpu.wait()

    assert messages(with_libraries(program, launches)) == [
        "error uninitialized-read: ncclAllReduce reads an element of sendbuff that nothing has written, at offset 0 of "
        "a block of 16 bytes",
        "error out-of-bounds: ncclReduceScatter reads sendbuff across 72 bytes from offset 0 of a block of 64 bytes, "
        "which is 8 bytes past its end",
    ]
