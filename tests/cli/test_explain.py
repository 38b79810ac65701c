"""`gputally explain`, and each example that it prints, with its fault and with its fix."""

import json
import os
import re
import shlex
import subprocess

import pytest
from harness import GPUTALLY, ROOT, gputally, needs_gpu
from stand_ins import driver, machine

KINDS = re.findall(r'^KIND\(\w+, +"(.*?)"', (ROOT / "src/analyse/findings/kinds.def").read_text(), re.M)
SECTIONS = dict(re.findall(r"^## (\S+)\n(.*?)(?=^## |\Z)", (ROOT / "docs/kinds.md").read_text(), re.M | re.S))
CUDA_KINDS = [kind for kind, text in SECTIONS.items() if "nvcc" in text]
OTHER_KINDS = [kind for kind in SECTIONS if kind not in CUDA_KINDS]
FAULTY, FIXED = "-", "+"


def explain(*arguments):
    return subprocess.run([GPUTALLY, "explain", *arguments], capture_output=True, text=True)


def example(kind, version):
    """The program and the two commands, as a reader would copy them from the terminal."""
    blocks = re.findall(r":\n((?:  [-+ ] .*\n)+)", explain(kind).stdout)
    program, commands = ([line[4:] for line in block.splitlines() if line[2] in (" ", version)] for block in blocks)
    return "\n".join(program) + "\n", *commands


def build_example(build, folder, kind, version):
    program, command, _ = example(kind, version)
    (name,) = re.findall(r" (example\.\w+) -o example", command)
    (folder / name).write_text(program)
    command = re.sub(r"\$\(gputally flags \w+\)", "{flags}", command.replace(f" {name} -o example", ""))
    # An installed gputally.h is where compilers look.
    return build(folder / name, f"{command} -I{ROOT}/include" if "gputally.h" in program else command)


def check_example(build, folder, kind, version, environment=None):
    (folder / "example").symlink_to(build_example(build, folder, kind, version))
    words = shlex.split(example(kind, version)[2])
    start = words.index("gputally")
    variables = dict(word.split("=") for word in words[:start])
    outcome = gputally("run", *words[start + 1 :], folder=folder, environment=(environment or {}) | variables)
    if version == FAULTY:
        assert f"[{kind}]" in outcome.errors, outcome.errors
        assert set(outcome.kinds) <= {kind}, outcome.errors
    else:
        assert (outcome.status, outcome.kinds) == (0, []), outcome.errors
        assert f"[{kind}]" not in outcome.errors
    return outcome


@pytest.mark.parametrize("version", [FAULTY, FIXED], ids=["faulty", "fixed"])
@pytest.mark.parametrize("kind", OTHER_KINDS)
def test_example(build, tmp_path, kind, version):
    environment = {}
    if "libcuda" in SECTIONS[kind]:
        folder = driver(build, 12040, "550.54.15").parent
        environment = machine(tmp_path) | {"LD_LIBRARY_PATH": os.fspath(folder)}
    check_example(build, tmp_path, kind, version, environment)


@needs_gpu
@pytest.mark.parametrize("version", [FAULTY, FIXED], ids=["faulty", "fixed"])
@pytest.mark.parametrize("kind", CUDA_KINDS)
def test_cuda_example(build, tmp_path, kind, version):
    check_example(build, tmp_path, kind, version)


def test_cuda_examples_compile(tmp_path):
    """nvcc is slow to start, so they go into one file, each in a namespace."""
    programs = [example(kind, version)[0] for kind in CUDA_KINDS for version in (FAULTY, FIXED)]
    text = "".join(f"namespace example_{number} {{\n{program}}}\n" for number, program in enumerate(programs))
    (tmp_path / "all.cu").write_text(text)
    # Outside a namespace, main needs no return statement.
    command = ["nvcc", "-c", "-w", "all.cu"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_page_and_the_list_have_every_kind():
    assert list(SECTIONS) == KINDS
    assert [line.split()[0] for line in explain().stdout.split("\n\n")[0].splitlines()] == KINDS


def test_explain_and_sarif_say_what_the_page_says(run, tmp_path):
    run("--sarif", "out.sarif", "true")
    rules = json.loads((tmp_path / "out.sarif").read_text())["runs"][0]["tool"]["driver"]["rules"]
    assert [rule["id"] for rule in rules] == KINDS
    for rule in rules:
        prose = re.sub(r"\[(.*?)\]\(.*?\)", r"\1", SECTIONS[rule["id"]].split("```")[0])
        printed = explain(rule["id"]).stdout
        assert prose.split() == rule["help"]["text"].split()
        assert " ".join(prose.split()) in " ".join(printed.split())
        assert rule["help"]["text"].startswith(rule["fullDescription"]["text"])
        assert all(line in rule["help"]["markdown"] for line in example(rule["id"], FIXED)[0].splitlines())
        assert example(rule["id"], FAULTY) != example(rule["id"], FIXED)


def test_a_kind_may_be_copied_with_its_brackets():
    assert explain("[leak]").stdout == explain("leak").stdout != ""


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["uninitialised-read"], "did you mean uninitialized-read?"),
        (["bounds"], "did you mean out-of-bounds?"),
        (["frobnication"], "gputally explain lists them"),
        ([""], "gputally explain lists them"),
        (["leak", "growth"], "takes one kind"),
    ],
)
def test_an_unknown_kind(arguments, message):
    done = explain(*arguments)
    assert (done.returncode, done.stdout) == (125, "")
    assert message in done.stderr
