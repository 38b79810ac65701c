"""What gputally writes is its user's alone, goes through no planted link, and never leaves the machine unasked."""

import http.server
import json
import os
import re
import shutil
import stat
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from harness import GPUTALLY, OPENACC, gputally
from test_kernel_loading import CHECKED, PTX, launch, with_stand_in
from validation import write_file

__all__ = ["launch", "with_stand_in"]  # fixtures

RANK = {"RANK": "0", "WORLD_SIZE": "1"}
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs to give a folder to another user")


@pytest.fixture
def life(build):
    return build("programs/life.c")


@pytest.fixture
def precious(tmp_path):
    """A folder that a link may lead to. It must be left as it is."""
    folder, names = tmp_path / "precious", ["0.running", "0.txt", "control", "failed", "thesis"]
    folder.mkdir(0o700)
    for name in names:
        (folder / name).write_text(name)
    yield folder
    assert {file.name: file.read_text() for file in folder.iterdir()} == {name: name for name in names}


def modes(folder):
    return {stat.filemode(path.lstat().st_mode) for path in folder.rglob("*")}


@pytest.mark.parametrize("umask", ["000", "777"])
def test_recording_is_private_while_it_is_made_and_after(run, life, tmp_path, umask):
    script = f"umask {umask}; {life} leak; {life} hold | {{ read x; stat -c %A kept/*/ kept/*/* kept/.job*; kill 0; }}"
    outcome = run("-o", "kept", "sh", "-c", script, environment=RANK, umask=0, start_new_session=True)
    assert set(outcome.output.split()) == {"drwx------", "-rw-------"}
    assert modes(tmp_path / "kept") == {"-rw-------"}


def test_cache_is_private(launch, tmp_path):
    (tmp_path / "cache/gputally").mkdir(0o755, parents=True)
    launch()
    assert modes(tmp_path / "cache") == {"drwx------", "-rw-------"}


def test_link_in_place_of_a_jobs_folder(run, life, precious, tmp_path):
    name = run("-o", "kept", "sh", "-c", "echo kept/.job-*", environment=RANK).output.strip()
    (tmp_path / name).symlink_to(precious)
    assert run("-o", "kept", life, "leak", environment=RANK).kinds == ["leak"]


def test_link_in_place_of_a_runs_folder(run, life, precious):
    script = f'{life} leak; mv "$GPUTALLY_RUN" moved; ln -s {precious} "$GPUTALLY_RUN"'
    assert run("-o", "kept", "sh", "-c", script).report


def test_link_in_place_of_a_recording(run, life, precious):
    script = f'ln -s {precious}/thesis "kept/${{GPUTALLY_RUN##*-}}-0.gtr"; exec {life} clean'
    outcome = run("-o", "kept", "sh", "-c", script)
    assert (outcome.status, outcome.output) == (125, "done\n")
    assert "File exists" in outcome.errors


def test_link_in_place_of_a_summarys_draft(run, report, life, precious):
    script = f'ln -s {precious}/thesis "kept/.${{GPUTALLY_RUN##*-}}-0.gtr"; exec {life} clean 20000'
    assert run("-o", "kept", "--max-size", "1k", "sh", "-c", script).status == 0
    assert report("kept").report["checked"]["allocations"] == 20000


@needs_root
def test_late_process_does_not_record_into_anothers_folder(run, life, tmp_path):
    script = f'cp -R "$GPUTALLY_RUN" other; chown -R $0 other; GPUTALLY_RUN=$PWD/other {life} clean; ls -A other'
    assert run("sh", "-c", script, "4242").output == "done\ncontrol\n"
    shutil.rmtree(tmp_path / "other")
    assert run("sh", "-c", script, "0").output == "done\n0.spool\ncontrol\n"


@needs_root
@pytest.mark.parametrize("change", ["setuid", "seteuid"])
def test_program_of_another_user_counts_if_it_has_gpu_code(run, life, change):
    script = f"import os, sys; os.{change}(65534); os.execv(sys.argv[1], sys.argv[1:])"
    command = ["sh", "-c", '"$0" clean; "$@"', life, sys.executable, "-c", script]
    assert run(*command, "/bin/true").unchecked == ""
    with tempfile.TemporaryDirectory() as folder:  # that user cannot enter pytest's folders
        os.chmod(folder, 0o755)
        assert "life: it could not reach" in run(*command, shutil.copy(life, folder), "leak").unchecked


@needs_root
@pytest.mark.parametrize(
    ("source", "name", "starts_life", "status"),
    [("life", "life", False, 24), ("env", "helper", False, 0), ("env", "sudo", False, 0), ("env", "sudo", True, 24)],
)
def test_setuid_program_counts_if_it_has_or_starts_gpu_code(run, life, tmp_path, source, name, starts_life, status):
    program = shutil.copy(life if source == "life" else shutil.which(source), tmp_path / name)
    os.chown(program, -1, 65534)
    os.chmod(program, 0o2755)
    arguments = [life, "clean"] if starts_life else ["clean" if source == "life" else "true"]
    may_gain = "NoNewPrivs:\t0" in Path("/proc/self/status").read_text()
    may_gain = may_gain and not os.statvfs(tmp_path).f_flag & os.ST_NOSUID
    outcome = run("sh", "-c", '"$0" clean; "$@"', life, program, *arguments)
    assert outcome.status == (status if may_gain else 0)  # a program that gains nothing is followed


def test_link_in_place_of_the_cache(launch, precious, tmp_path):
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache/gputally").symlink_to(precious)
    assert launch().output.endswith(CHECKED)


def test_link_in_place_of_the_cache_while_the_program_runs(launch, precious):
    script = f'rmdir cache/gputally; ln -s {precious} cache/gputally; exec "$@"'
    assert launch(options=("--kernels", "sh", "-c", script, "-")).output.endswith(CHECKED)


def test_link_in_place_of_a_cached_file(launch, precious, tmp_path):
    first = launch()
    cached = list((tmp_path / "cache/gputally").glob("*.image"))
    assert cached
    for file in cached:
        file.unlink()
        file.symlink_to(precious / "thesis")
    assert launch().output == first.output
    assert launch().output == CHECKED


def test_cache_does_not_pass_the_programs_limit_on_file_size(launch):
    """The limit is lowered only when the image is loaded, since a spool needs more."""
    outcome = launch(PTX, LOWER_FILE_LIMIT="500")
    assert (outcome.status, outcome.output.endswith(CHECKED)) == (0, True)


def test_runs_at_once_share_a_folder_and_a_cache(build, launch, with_stand_in, report, tmp_path):
    (tmp_path / "image").write_text(PTX)
    command = [GPUTALLY, "-o", "kept", "--kernels", build("programs/load_and_launch.c", with_stand_in), "image", "99"]
    with ThreadPoolExecutor(12) as pool:
        runs = list(pool.map(lambda _: subprocess.run(command, cwd=tmp_path, capture_output=True), range(12)))
    assert {(done.returncode, b"1 kernel launch (100%)" in done.stderr) for done in runs} == {(0, True)}
    whole = report("kept").report
    assert (whole["complete"], whole["checked"]["checked_launches"], whole["unchecked"]) == (True, 12, [])
    assert {file.suffix for file in (tmp_path / "cache/gputally").iterdir()} == {".image"}
    assert launch().output == CHECKED


@pytest.fixture
def requests(monkeypatch, tmp_path):
    """The paths that were asked of a debuginfod server, which has nothing."""
    paths = []

    class Server(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            paths.append(self.path)
            self.send_error(404)

    with http.server.HTTPServer(("127.0.0.1", 0), Server) as server:
        monkeypatch.setenv("DEBUGINFOD_URLS", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("DEBUGINFOD_CACHE_PATH", str(tmp_path / "debuginfod"))
        monkeypatch.setenv("no_proxy", "*")
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield paths
        server.shutdown()


@pytest.fixture
def stripped(build):
    return build("programs/life.c", f"{OPENACC} -s")


def test_debuginfod_is_asked_on_request(run, stripped, requests):
    if "libdebuginfod" not in subprocess.check_output(["/sbin/ldconfig", "-p"], text=True):
        pytest.skip("needs libdebuginfod")
    assert run("--debuginfod", stripped, "leak").kinds == ["leak"]
    assert any(path.startswith("/buildid/") for path in requests)


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_no_command_opens_a_socket(stripped, requests, tmp_path):
    def traced(*command):
        tracer = ["strace", "-fqq", "-o", "calls", "-e", "trace=socket,execve"]
        environment = os.environ | {"ASAN_OPTIONS": "detect_leaks=0"}  # that needs to trace the process itself
        done = subprocess.run([*tracer, *command], cwd=tmp_path, env=environment, capture_output=True, text=True)
        calls = (tmp_path / "calls").read_text()
        if "execve" not in calls:
            pytest.skip("needs to be allowed to trace")
        assert (re.findall(r"socket\(AF_INET.*", calls), requests) == ([], []), command
        return done

    # A spool that was left behind has no symbols yet, so that each command has to look for them.
    script = f'{stripped} hold_one | {{ read x; mkdir left; cp -R "$GPUTALLY_RUN" left; kill 0; }}'
    gputally("run", "sh", "-c", script, folder=tmp_path, start_new_session=True)
    assert "[stale-mapping]" in traced(GPUTALLY, "report", "left", "--html", "page.html").stdout
    assert traced(GPUTALLY, "diff", "left", "left").returncode != 125
    done = traced(GPUTALLY, "--baseline", "left", "--profile", "sh", "-c", f"{stripped} leak; echo $DEBUGINFOD_URLS")
    assert (done.returncode, done.stdout.strip()) == (23, os.environ["DEBUGINFOD_URLS"])
    assert traced(GPUTALLY, "doctor", stripped).returncode != 125
    traced(*write_file(tmp_path, {"workflows": {"w": {"run": [str(stripped), "leak"], "checks": ["leaks"]}}}))
    assert len(json.loads((tmp_path / "results/summary.json").read_text())["cells"]) == 2
