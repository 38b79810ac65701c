"""`doctor PROGRAM`, which must not run it."""

import random
import shutil
import subprocess

import pytest
from harness import gputally
from stand_ins import SHARED, driver, machine, real_library
from test_doctor_machine import command_of, observed

WAIT = "cuStreamWaitValue32_v2"


@pytest.fixture
def doctor(build, tmp_path, monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")

    def go(*arguments, release=13000, first=None):
        path = ":".join(str(folder) for folder in (first, driver(build, release).parent) if folder)
        settings = machine(tmp_path) | {"LD_LIBRARY_PATH": path}
        return gputally("doctor", *arguments, folder=tmp_path, environment=settings)

    return go


@pytest.fixture
def wheels(build, tmp_path):
    """A cuSPARSE beside its own nvJitLink, as pip leaves them, and an older nvJitLink elsewhere."""
    versioned = f"{SHARED},-soname,libnvJitLink.so.12,--default-symver"
    old = build("programs/jit_link.c", versioned, "libnvJitLink.so.12")
    new = build("programs/jit_link.c", f"{versioned} -DNEW", "libnvJitLink.so.12")
    runpath = "-Wl,--enable-new-dtags,-rpath,$ORIGIN/../../nvjitlink/lib"
    user = build("programs/jit_link.c", f"{SHARED} -DUSER {new} {runpath}", "libcusparse.so.12")
    site = tmp_path / "env/lib/python3.11/site-packages"
    for library, package in ((new, "nvjitlink"), (user, "cusparse")):
        (site / f"nvidia/{package}/lib").mkdir(parents=True)
        shutil.copy(library, site / f"nvidia/{package}/lib")
    return site / "nvidia/cusparse/lib/libcusparse.so.12", old, site / "nvidia/nvjitlink/lib/libnvJitLink.so.12"


def test_the_nvjitlink_clash(doctor, wheels, tmp_path):
    user, old, new = wheels
    (finding,) = doctor(user, first=old.parent).findings
    assert (finding["kind"], finding["needs_cuda"]) == ("missing-symbol", "12.4")
    assert {finding["symbol"], *finding["also_missing"]} == {"__nvJitLinkAddData_12_4", "__nvJitLinkComplete_12_4"}
    assert (finding["provider"], finding["would_do"]) == (str(old), str(new))
    assert finding["chosen_by"] == f"LD_LIBRARY_PATH names {old.parent}"
    assert command_of(finding).startswith(f"export LD_LIBRARY_PATH={new.parent}:")
    twin = doctor(user)
    assert (twin.status, twin.findings) == (0, [])
    assert "RUNPATH" in observed(twin)["loads"]
    assert not (tmp_path / "it-ran").exists()


def test_the_clash_is_found_in_the_active_environment(doctor, wheels, tmp_path, monkeypatch):
    monkeypatch.setenv("VIRTUAL_ENV", str(tmp_path / "env"))
    assert doctor(first=wheels[1].parent).kinds == ["missing-symbol"]
    assert doctor().kinds == []


def test_a_library_that_is_not_found(doctor, wheels):
    user, _, new = wheels
    moved = new.parent.parent.rename(new.parent.parent.with_name("moved"))
    (finding,) = doctor(user).findings
    assert "needs libnvJitLink.so.12, which the loader does not find" in finding["message"]
    assert finding["would_do"] == f"{moved}/lib/libnvJitLink.so.12"


def test_a_function_used_without_linking_the_driver(doctor, build):
    (finding,) = doctor(build("programs/linked_symbol.c", SHARED, "plugin.so")).findings
    assert "is not linked with libcuda" in finding["message"]
    assert "-lcuda" in finding["hint"]
    assert finding["would_do"] == str(driver(build, 13000))
    assert doctor(build("programs/linked_symbol.c", f"{SHARED} {driver(build, 13000)}", "plugin.so")).findings == []


def test_the_oldest_driver(doctor, build):
    program = build("programs/linked_symbol.c", f"gcc {driver(build, 13000)}")
    fits = doctor(program, release=11070)
    assert fits.status == 0
    assert observed(fits)["oldest driver"] == f"driver 515 or later (CUDA 11.7): linked_symbol needs {WAIT}"
    for outcome in (doctor(program, release=11060), doctor(program, "--driver", "11.6")):
        (finding,) = outcome.findings
        assert (finding["symbol"], finding["needs_cuda"]) == (WAIT, "11.7")


def test_real_libraries(doctor):
    assert observed(doctor(real_library("libcufile.so.0")))["oldest driver"].startswith("driver 515")
    assert doctor(real_library("libcufile.so.0"), release=11040).kinds == ["missing-symbol"]
    assert observed(doctor(real_library("libcudart.so.12")))["oldest driver"].startswith("driver 525")
    assert doctor(real_library("libcudart.so.12"), release=11080).kinds == ["driver-mismatch"]


def test_a_stub_in_the_programs_own_search_path(doctor, build, tmp_path):
    (tmp_path / "stubs").mkdir()
    stub = shutil.copy(driver(build, 13000), tmp_path / "stubs")
    program = build("programs/linked_symbol.c", f"gcc {stub} -Wl,--disable-new-dtags,-rpath,{tmp_path}/stubs")
    (finding,) = doctor(program).findings
    assert finding["chosen_by"] == f"the RPATH built into {program.name} names {tmp_path}/stubs"


@pytest.mark.parametrize(
    ("code", "listed", "kinds"),
    [
        ("arch=compute_80,code=sm_80", "sm_80", []),
        ("arch=compute_90a,code=sm_90a", "sm_90a", ["setup"]),
        ("arch=compute_75,code=[sm_75,compute_75]", "sm_75 and PTX", []),
    ],
)
def test_architectures(doctor, build, code, listed, kinds):
    """The stand-in GPU is sm_86."""
    outcome = doctor(build("programs/one_kernel.cu", f"nvcc -gencode {code}"), release=14000)
    assert observed(outcome)["GPU code"].startswith(listed)
    assert outcome.kinds == kinds


def test_a_program_without_cuda_is_not_called_sound(doctor):
    outcome = doctor("true")
    assert (outcome.status, outcome.report["verdict"]) == (24, "unchecked")


def test_an_object_file_is_refused(doctor, build):
    outcome = doctor(build("programs/linked_symbol.c", "gcc -c"))
    assert outcome.status == 125
    assert "is an object file" in outcome.errors


def test_no_code_of_the_programs_is_run(doctor, build, wheels, tmp_path):
    audited = build("programs/linked_symbol.c", f"gcc {driver(build, 13000)} -Wl,--audit,{wheels[1]}")
    assert "audit library" in doctor(audited).unchecked
    assert not (tmp_path / "it-ran").exists()
    subprocess.run([audited], cwd=tmp_path, capture_output=True)
    assert (tmp_path / "it-ran").exists()


def test_damage_never_crashes_it(doctor, wheels, tmp_path):
    chance, whole = random.Random(3), wheels[0].read_bytes()
    for _ in range(40):
        content = bytearray(whole)
        for at in chance.choices([*range(4, 2000), *range(len(whole) - 2000, len(whole))], k=12):
            content[at] = chance.choice([0, 255, chance.randrange(256)])
        (tmp_path / "damaged").write_bytes(content)
        assert doctor("./damaged").status in (0, 23, 24, 125)


def test_the_kernels_of_a_linked_library_count_too(doctor, build):
    library = build("programs/one_kernel.cu", "nvcc -arch=sm_90a -shared -Xcompiler -fPIC", "libkernel.so")
    (finding,) = doctor(build("programs/empty.c", f"gcc -Wl,--no-as-needed {library}")).findings
    assert (finding["severity"], finding["library"]) == ("warning", str(library))


def test_a_login_node_can_compare_with_a_driver(build, tmp_path):
    program = build("programs/linked_symbol.c", f"gcc {driver(build, 13000)}")
    for release, kinds in (("11.4", ["missing-symbol"]), ("12.4", [])):
        outcome = gputally("doctor", "--driver", release, program, folder=tmp_path, environment=machine(tmp_path, None))
        assert outcome.kinds == kinds


def test_an_older_cufile_is_advised_only_where_it_would_start(doctor):
    assert "libcufile=1.6" in doctor("--driver", "11.4", real_library("libcufile.so.0")).findings[0]["hint"]
    assert "libcufile=" not in doctor("--driver", "11.2", real_library("libcufile.so.0")).findings[0]["hint"]
