"""Détente as users install it, at work in a lab's folder that has a `conf` and an `envs` of its own.

Each install goes into a new environment that borrows this one's libraries, so nothing is downloaded.
"""

import hashlib
import os
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
from pathlib import Path

import pytest

from detente.store.run import RunFolder
from tests.small_runs import SMALL_NET

ROOT = Path(__file__).parents[1]
NOT_SHIPPED = ("docker", "docs", "examples", "experiments", "scripts", "tests")
LAB = {
    "conf/__init__.py": "VERB = 'H'\n",
    "envs/phases.py": "MOVEMENT = 'M'\n",
    "lab.py": """
import conf
import envs.phases

class Holder:
    def orders(self, game, power):
        units = game.get_units(power) if game.phase_type == envs.phases.MOVEMENT else []
        return [f"{unit} {conf.VERB}" for unit in units]

class Stray:
    def orders(self, game, power):
        return ["A PAR - MOS"]
""",
}
IMPORTS = """
import sys
import detente
assert not {"numba", "ray", "torch"} & set(sys.modules)
assert detente.__file__.startswith(sys.prefix), detente.__file__

import conf, envs.phases, detente.conf.load, detente.envs.errors, detente.store.run, importlib.metadata, importlib.util
assert importlib.util.find_spec("detente_diplomacy") and not importlib.util.find_spec("store")
assert (conf.VERB, envs.phases.MOVEMENT) == ("H", "M")
assert not importlib.util.find_spec("conf.load") and not importlib.util.find_spec("envs.errors")
assert detente.conf.load.load_config(["experiment=mep"]).population.response_after
assert importlib.metadata.version("detente") == detente.__version__
"""
TRAIN = [
    *["detente", "train", *SMALL_NET, "league.agents.holder=py:lab:Holder", "league.opponents.holder=1000"],
    *["league.anchors=holder", "rollout.games=2", "env.max_year=1901", "run.max_updates=2", "run.final_games=2"],
    *["population.size=1", "run.threads=1"],
]


def is_shipped(path):
    return len(path.parts) > 1 and path.parts[0] not in NOT_SHIPPED and not path.parts[0].startswith(".")


def test_pyproject_lists_every_package():
    folders = [
        folder for folder in ROOT.iterdir() if (folder / "__init__.py").exists() and folder.name not in NOT_SHIPPED
    ]
    found = [file.parent.relative_to(ROOT).parts for folder in folders for file in folder.rglob("__init__.py")]
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    assert sorted(listed) == sorted(".".join(["detente", *parts]) for parts in [(), *found])


def output(*command, check=True, **options):
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=600, **options)
    assert (done.returncode == 0) == check, done.stdout
    return done.stdout


class Install:
    def __init__(self, folder, source):
        venv.create(folder, symlinks=True)
        self.packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}))
        # Python reads no .pth file in a folder that is added this way, so this checkout's own install stays out.
        (self.packages / "libraries.pth").write_text(sysconfig.get_path("purelib"))
        path = os.pathsep.join([str(folder / "bin"), str(Path(sys.executable).parent), os.environ["PATH"]])
        self.variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | {"PATH": path}
        offline = ["--no-index", "--no-deps", "--no-build-isolation", "--disable-pip-version-check"]
        self.run("python", "-m", "pip", "install", "--ignore-installed", "--no-compile", *offline, source, cwd=folder)

    def run(self, *command, variables=(), **options):
        return output(*command, env=self.variables | dict(variables), **options)

    def files(self):
        package = self.packages / "detente"
        found = (file for file in package.rglob("*") if file.is_file() and "__pycache__" not in file.parts)
        return {file.relative_to(package): hashlib.sha256(file.read_bytes()).hexdigest() for file in found}


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as one commit, so that changes that are not yet committed are tested too."""
    folder = tmp_path_factory.mktemp("repository")
    skipped = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info")
    for path in ROOT.iterdir():
        if not skipped(ROOT, [path.name]) and path.name not in ("build", "dist", "runs", "site"):
            shutil.copytree(path, folder / path.name, ignore=skipped) if path.is_dir() else shutil.copy(path, folder)
    author = ["-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    for words in (["init"], ["add", "--all"], ["commit", "--no-verify", "--message=Copy"]):
        output("git", *author, *words, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def installs(repository, tmp_path_factory):
    built = tmp_path_factory.mktemp("built")
    output(sys.executable, "-P", "-m", "build", "--no-isolation", "--outdir", built, repository)  # through an sdist
    sources = {"wheel": str(*built.glob("*.whl")), "git": f"git+{repository.as_uri()}"}
    return {name: Install(tmp_path_factory.mktemp(name), source) for name, source in sources.items()}


@pytest.fixture
def lab(tmp_path):
    for name, text in LAB.items():
        (tmp_path / "lab" / name).parent.mkdir(exist_ok=True, parents=True)
        (tmp_path / "lab" / name).write_text(text)
    return tmp_path / "lab"


def assert_trained_against_the_holder(run):
    assert [list(row["outcome_by_opponent"]) for row in run.metrics()] == [["holder"], ["holder"]]
    assert run.manifest()["plugins"] == {"py:lab:Holder": hashlib.sha256(LAB["lab.py"].encode()).hexdigest()}
    assert list(run.read_json("evals/final.json")["results"]) == ["holder"]
    assert (run.path / "report.html").exists()


@pytest.mark.cluster
def test_both_installs_have_the_same_files_and_lack_none(repository, installs):
    """So each of the two runs below speaks for both installs."""
    files = installs["wheel"].files()
    assert files == installs["git"].files()
    tracked = map(Path, output("git", "ls-files", cwd=repository).splitlines())
    assert [str(path) for path in tracked if is_shipped(path) and path not in files] == ["cluster/aws/targets.mk"]
    assert [path for path in files if path.parts[0] in NOT_SHIPPED] == []


@pytest.mark.cluster
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_a_labs_imports_get_its_own_modules(installs, lab, source):
    installs[source].run("python", "-c", IMPORTS, cwd=lab)


@pytest.mark.cluster
def test_a_run_on_its_own_ray_trains_against_the_labs_agent(installs, lab):
    assert "Ray dashboard" in installs["git"].run(*TRAIN, "run.dir=runs/mine", cwd=lab)
    assert_trained_against_the_holder(run := RunFolder(lab / "runs" / "mine"))
    assert len(run.manifest()["commit"]) == 40


@pytest.mark.cluster
def test_a_submitted_job_trains_against_the_labs_agent_and_names_one_that_breaks_the_rules(installs, lab, tmp_path):
    install, command = installs["wheel"], ["python", "-m", "detente.cli.local_cluster"]
    # The cluster starts elsewhere, so its actors can find the lab's code only in what the job sends.
    with subprocess.Popen(command, cwd=tmp_path, env=install.variables, stdout=subprocess.PIPE, text=True) as cluster:
        try:
            exports = next(line for line in cluster.stdout if "export" in line)
            where = {"cwd": lab, "variables": [word.split("=") for word in exports.split()[1:]]}
            submit = ["ray", "job", "submit", "--working-dir", ".", "--", *TRAIN]
            install.run(*submit, f"run.dir={tmp_path / 'run'}", **where)
            stray = ["league.agents.holder=py:lab:Stray", f"run.dir={tmp_path / 'stray'}"]
            log = install.run(*submit, *stray, check=False, **where)
        finally:
            cluster.terminate()
    assert_trained_against_the_holder(RunFolder(tmp_path / "run"))
    assert "Error: py:lab:Stray gave illegal orders as " in log
