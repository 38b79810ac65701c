"""`requires unified_shared_memory` in a program that GCC built for the host alone, where only the source tells."""

import subprocess

import pytest
from harness import flags_for

# It extends a mapping and frees it while mapped, which is right only if nothing is mapped.
PROGRAM = """#include <stdlib.h>
int main(void) {
  double *a = calloc(200, sizeof *a);
#pragma omp target enter data map(to: a[0:100])
#pragma omp target map(tofrom: a[0:200])
  a[0] = 1;
  free(a);
}
"""
# Its input changes on the host, with no update.
UNSENT = """int in, out;
int main(void) {
#pragma omp target data map(to: in)
  {
    in = 1;
#pragma omp target map(tofrom: in, out)
    out = in;
  }
}
"""
REQUIRES = "#pragma omp requires unified_shared_memory\n"


@pytest.fixture
def build_with(tmp_path):
    """GCC 12 refuses the directive. Newer ones give the same program as without it, so it is added afterwards."""

    def build(preamble, program=PROGRAM, flags=()):
        source = tmp_path / "app.c"
        source.write_text("\n" * preamble.count("\n") + program)
        subprocess.run(
            ["gcc", "-g", "-fopenmp", "-foffload=disable", *flags, source, "-o", tmp_path / "app"], check=True
        )
        source.write_text(preamble + program)
        (tmp_path / "guarded.h").write_text(f"#ifndef GUARDED_H\n#define GUARDED_H\n{REQUIRES}#endif\n")
        (tmp_path / "itself.h").write_text('#include "itself.h"\n#include "./itself.h"\n')
        return tmp_path / "app"

    return build


@pytest.mark.parametrize(
    "preamble",
    [
        REQUIRES,
        "  #  pragma omp requires reverse_offload, \\\n  self_maps\n",
        '_Pragma("omp requires unified_shared_memory")\n',
        "!$OMP REQUIRES UNIFIED_SHARED_MEMORY\n",
        f"#ifdef _OPENMP\n{REQUIRES}#endif\n",
        f"#if A\n#if B\n#endif\n#endif\n{REQUIRES}",
        '#include "guarded.h"\n',
    ],
)
def test_nothing_is_mapped(run, build_with, preamble):
    outcome = run(build_with(preamble))
    assert outcome.findings == []
    assert "requires unified shared memory" in outcome.unchecked


@pytest.mark.parametrize(
    "preamble",
    [
        "",
        f"// {REQUIRES}",
        f"/*\n{REQUIRES}*/\n",
        f"#ifdef USE_SHARED_MEMORY\n{REQUIRES}#endif\n",
        f"#ifdef _OPENMP\n#else\n{REQUIRES}#endif\n",
        "#pragma omp requires unified_address // not unified_shared_memory\n",
        '#include "itself.h"\n',
    ],
)
def test_faults_stand_without_the_directive(run, build_with, preamble):
    assert sorted(run(build_with(preamble)).kinds) == ["partial-mapping", "stale-mapping"]


@pytest.mark.parametrize("options", [(), ("--max-size", "1")], ids=["events", "summary"])
def test_recording_does_not_need_the_source(run, report, build_with, tmp_path, options):
    run("-o", "kept", *options, build_with(REQUIRES))
    (tmp_path / "app.c").unlink()
    outcome = report("kept")
    assert outcome.findings == []
    assert "requires unified shared memory" in outcome.unchecked


@pytest.mark.parametrize("is_watched", [False, True])
def test_no_update_is_needed(run, build_with, is_watched):
    flags = flags_for("gcc").split() if is_watched else []
    assert [finding["kind"] for finding in run(build_with("", UNSENT, flags)).findings] == ["missing-update"]
    assert run(build_with(REQUIRES, UNSENT, flags)).findings == []
