"""The cache of compiled kernels, tried on a small kernel in a copy of the package."""

import os
import platform
import shutil
import signal

import pytest
from launching import HEEDING_PERMISSIONS, ROOT

CALLEE = """
from ddenn.kernels.compile import routine

@routine
def factor():
    return {}
"""
CALLER = """
from ddenn.kernels.compile import kernel
from ddenn.networks.callee import factor

@kernel
def scaled(x):
    return x * factor()
"""
PROGRAM = "from ddenn.networks.caller import scaled; print(scaled(7), 'hit' if scaled.stats.cache_hits else 'miss')"


@pytest.fixture
def site(tmp_path):
    shutil.copytree(ROOT / "ddenn", tmp_path / "site/ddenn", ignore=shutil.ignore_patterns("__pycache__"))
    (tmp_path / "site/ddenn/networks/callee.py").write_text(CALLEE.format(2))
    (tmp_path / "site/ddenn/networks/caller.py").write_text(CALLER)
    (tmp_path / "tmp").mkdir()
    return tmp_path / "site"


@pytest.fixture
def start(ddenn, site, tmp_path):
    places = {"PYTHONPATH": site, "HOME": tmp_path / "home", "TMPDIR": tmp_path / "tmp", "PYTHONDONTWRITEBYTECODE": 1}
    unset = dict.fromkeys(["XDG_CACHE_HOME", "NUMBA_CACHE_DIR", "NUMBA_CPU_NAME", "NUMBA_CPU_FEATURES"])
    return lambda program=PROGRAM, **env: ddenn.start(
        [], env=places | unset | env, before=HEEDING_PERMISSIONS, python=["-c", program]
    )


def said(job):
    return job.finish().succeeded().out.strip()


def test_a_read_only_install_and_home_still_have_a_cache(start, site, tmp_path):
    (tmp_path / "home").mkdir()
    folders = [tmp_path / "home", *(path for path in site.rglob("*") if path.is_dir())]
    for folder in folders:
        folder.chmod(0o555)
    try:
        assert [said(start()), said(start())] == ["14 miss", "14 hit"]
    finally:
        for folder in folders:
            folder.chmod(0o755)
    assert list(tmp_path.glob(f"tmp/ddenn-kernels-{os.getuid()}/*/*/*.nbi"))


def test_one_process_compiles_and_a_change_in_a_called_file_is_seen(start, site):
    assert sorted(map(said, [start() for _ in range(3)])) == ["14 hit", "14 hit", "14 miss"]
    (site / "ddenn/networks/callee.py").write_text(CALLEE.format(3))
    assert said(start()) == "21 miss"


@pytest.mark.parametrize("kind", ["nbi", "nbc"])
def test_a_truncated_file_is_replaced(start, tmp_path, kind):
    said(start())
    (path,) = tmp_path.rglob(f"*.{kind}")
    os.truncate(path, path.stat().st_size // 2)
    assert [said(start()), said(start())] == ["14 miss", "14 hit"]


SIGNALLED = f"""
import signal
from numba.core import event
from ddenn.engine.cluster.joining import joined
from ddenn.errors import Paused
from ddenn.networks.caller import scaled

class Signaller(event.Listener):
    def on_start(self, _):
        signal.raise_signal({signal.SIGUSR1})
    def on_end(self, _):
        pass

try:
    with joined(heed_signals=True), event.install_listener("numba:run_pass", Signaller()):
        scaled(7)
except Paused:
    print(scaled.signatures, scaled(7))
"""


def test_a_signal_does_not_wait_for_the_compiler_and_the_kernel_compiles_later(start):
    assert said(start(SIGNALLED)).endswith("[] 14")


WAITING = """
import time
from ddenn.cli import console
from ddenn.networks.caller import scaled

console._SILENT_SECONDS = 0
console.Console(quiet=False).expect_progress()
time.sleep(0.2)
scaled(7), scaled(7.0)
"""


def test_only_a_start_that_compiles_says_so_and_only_once(start):
    first, second = (start(WAITING).finish().succeeded().err.splitlines() for _ in range(2))
    assert second == ["training: preparing the search"]
    assert first == [*second, "training: compiling the kernels for this CPU; later starts will find them ready"]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="names x86 processors")
def test_two_kinds_of_cpu_share_a_cache_and_each_gets_its_own_code(start):
    for expected in ("14 miss", "14 hit"):
        jobs = [start(NUMBA_CPU_NAME=name, NUMBA_CPU_FEATURES="+sse2") for name in ("x86-64", "nehalem")]
        assert list(map(said, jobs)) == [expected] * 2


UNKNOWN_FEATURES = f"""
import llvmlite.binding

def refuse():
    raise RuntimeError("failed to get host cpu features.")

llvmlite.binding.get_host_cpu_features = refuse
{PROGRAM}
"""


def test_a_cpu_whose_features_llvm_cannot_list_runs_kernels(start):
    assert said(start(UNKNOWN_FEATURES)) == "14 miss"


@pytest.mark.parametrize("method", ["dde", "cpso", "circuit"])
def test_training_with_the_compiler_off_gives_one_message(ddenn, method):
    assert "NUMBA_DISABLE_JIT" in ddenn(f"{method} monk1 --out monk1.h5", env={"NUMBA_DISABLE_JIT": 1}).refusal()
