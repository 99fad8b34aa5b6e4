import os
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.cluster  # each test needs new processes

ROOT = Path(__file__).parents[2]
PROBE = """
import numpy as np
from detente.envs.engine.rows import place_orders
orders = np.zeros((1, 2), np.int32)
place_orders(np.array([7], np.int32), np.array([0]), np.array([0, 1]), np.array([1]), orders)
assert orders.tolist() == [[0, 7]]
print("loaded" if place_orders.stats.cache_hits else "compiled")
"""


def install(folder):
    shutil.copytree(ROOT / "envs", folder / "envs", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("detente.py", "__init__.py", "__init__.pyi"):
        shutil.copy(ROOT / name, folder)
    return folder


def probe(folder, cache_home, before="", **variables):
    environment = os.environ | {"XDG_CACHE_HOME": str(cache_home), "NUMBA_CACHE_DIR": "", "TMPDIR": str(folder.parent)}
    command = [sys.executable, "-B", "-c", before + PROBE]
    return subprocess.run(
        command, cwd=folder, env=environment | variables, capture_output=True, text=True, check=True
    ).stdout.strip()


def test_kernels_compile_once_for_every_copy_of_the_same_source(tmp_path):
    first, second = install(tmp_path / "first"), install(tmp_path / "second")
    files = sorted(first.rglob("*"))
    for path in files:
        path.chmod(0o555)
    assert probe(first, tmp_path / "cache") == "compiled"
    assert sorted(first.rglob("*")) == files  # the permissions alone would not stop root
    assert probe(second, tmp_path / "cache") == "loaded"

    with (second / "envs/engine/rules.py").open("a") as callee:
        callee.write("# changed\n")
    assert probe(second, tmp_path / "cache") == "compiled"
    for path in files:
        path.chmod(0o755)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="The images are for x86.")
def test_the_images_kernels_load_on_another_processor(tmp_path):
    texts = [path.read_text() for path in (ROOT / "docker").glob("*.Dockerfile")]
    cpu, gpu = (dict(re.findall(r'(NUMBA_\w+)="?([\w-]*)', text[: text.index("\nRUN")])) for text in texts)
    another = "import llvmlite.binding as ll; ll.get_host_cpu_name = lambda: 'znver1'; ll.get_host_cpu_features = dict"
    folder = install(tmp_path / "copy")
    assert probe(folder, tmp_path / "cache", **cpu) == "compiled"
    assert probe(folder, tmp_path / "cache", another, **gpu) == "loaded"


def test_kernels_run_where_no_cache_can_be_written(tmp_path):
    (tmp_path / "a file").touch()
    assert probe(install(tmp_path / "copy"), tmp_path / "a file") == "compiled"


def test_importing_the_package_loads_nothing_heavy():
    code = (
        "import sys; from detente import envs; assert not {'numba', 'diplomacy'} & set(sys.modules);"
        "[getattr(envs, name) for name in envs.__all__]; assert not {'ray', 'torch'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=False).returncode == 0
