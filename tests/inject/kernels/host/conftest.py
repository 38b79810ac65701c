import inspect
import sys
import textwrap

import pytest
from harness import ROOT, TESTS


@pytest.fixture
def on_stand_in(build, run, tmp_path, monkeypatch):
    """Runs a function of a stand_in_gpu.Gpu as a program under --kernels. Its assertions must hold.

    The function sees the names of stand_in_gpu and of `imports`, and its own arguments. Its lines keep their numbers.
    """
    monkeypatch.delenv("LD_LIBRARY_PATH", raising=False)  # it may lead to a real driver
    driver = build("stand_in/kernel_driver.c", "gcc -shared -fPIC -Wl,-Bsymbolic,-soname,libcuda.so.1", "libcuda.so.1")
    (tmp_path / "site-packages").symlink_to(TESTS / "support")  # so findings are not located in the helpers

    def on_stand_in(function, *arguments, imports=(), options=()):
        lines, first = inspect.getsourcelines(function)
        program = "; ".join(f"from {module} import *" for module in ("stand_in_gpu", *imports))
        program += "\n" * (first - 1) + textwrap.dedent("".join(lines))
        program += f"{function.__name__}(Gpu(), *{arguments!r})\nprint('reached the end')\n"
        (tmp_path / "program.py").write_text(program)
        environment = {
            "STAND_IN": str(driver),
            "JOURNAL": str(tmp_path / "journal"),
            "PYTHONPATH": f"{tmp_path}/site-packages:{ROOT}/python",
        }
        outcome = run("--kernels", *options, sys.executable, "-S", "program.py", environment=environment)
        assert "reached the end" in outcome.output, outcome.errors
        return outcome

    return on_stand_in
