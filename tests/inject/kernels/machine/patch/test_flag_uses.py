"""Which kernels are taken to order themselves through memory, going by their machine code."""

from patched import patch
from test_ptx import needs_ptxas

ORDERS, MAY_WAIT, MAY_SIGNAL = 1, 2, 4


@needs_ptxas
def test_only_kernels_with_flags_or_locks_are_marked(build):
    uses = patch(build("scenarios/kernel_streams.cu", "nvcc -cubin -O2 -arch=sm_90"), "sm_90").flag_uses
    expected = {
        "await_flag": ORDERS | MAY_WAIT,
        "await_atomically": ORDERS | MAY_WAIT,
        "add_under_lock": ORDERS | MAY_WAIT,
        "publish": ORDERS | MAY_SIGNAL,
        "take_if_published": ORDERS,
        **dict.fromkeys(["add_up", "smooth", "set_flag"], 0),
    }
    assert {name: bits for name in expected for symbol, bits in uses.items() if name in symbol} == expected
