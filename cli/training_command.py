"""What the arguments of `detente train` ask for: one run or a sweep, new or resumed."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ..actors.errors import FaultError
from ..cluster.sweeps.planning import Request, plan_for, split
from ..conf.errors import ConfigError
from ..conf.load import Settings, config_files, load_settings
from ..conf.schema import Config
from ..store.resuming import folder_of, settings_for
from ..store.sweep import SweepFolder

if TYPE_CHECKING:
    from ..store.run import RunFolder


class TrainingCommand:
    def __init__(
        self,
        overrides: Sequence[str],
        config_dirs: Sequence[str | Path] = (),
        multirun: bool = False,
        jobs: int | None = None,
        early_stop: str | None = None,
    ) -> None:
        files = config_files(config_dirs)
        flags = [*(["--multirun"] * multirun), *(f"--config-dir={folder}" for folder in files.folders[1:])]
        flags += [f"--{name}={value}" for name, value in (("jobs", jobs), ("early-stop", early_stop)) if value]
        axes, shared = split(overrides, files, multirun=multirun)
        self._request = Request([*flags, *overrides], axes, shared, files, jobs, early_stop)
        self.folder = folder_of(load_settings(shared, files))
        self.is_sweep = multirun or (self.folder is not None and SweepFolder(self.folder).plan() is not None)
        if (jobs or early_stop) and not self.is_sweep:
            raise ConfigError("--jobs and --early-stop are for sweeps. Add --multirun.")
        if jobs is not None and jobs < 1:
            raise ConfigError(f"A sweep cannot run {jobs} at once. Give 1 or more.")

    def settings(self) -> Settings:
        """The settings of a single run."""
        settings = settings_for(self._request.shared, self._request.files)
        settings.origin.command = self._request.command
        return settings

    def configs(self) -> list[Config]:
        """The settings of each run that the command would train. Nothing is written."""
        if not self.is_sweep:
            return [self.settings().config()]
        plan = plan_for(self._sweep_folder(), self._request)
        return [Settings(run.settings, run.origin).config() for run in plan.runs.values()]

    def sweep(self) -> dict[str, "RunFolder"]:
        from ..cluster.sweeps.driver import run_sweep
        from ..reports.runs.page import REPORT, write_sweep_report

        folder = self._sweep_folder()
        plan = run_sweep(folder, self._request)
        if verdict := write_sweep_report(folder):
            print(f"{verdict}\nReport: {folder.path / REPORT}", flush=True)
        if failed := [f"\n  {name}: {run.error}" for name, run in plan.runs.items() if run.error]:
            remedy = f"To try them again, start with run.dir={folder.path}"
            raise FaultError(f"{len(failed)} of {len(plan.runs)} runs failed.{''.join(failed)}\n{remedy}")
        return {name: folder.run(name) for name in plan.runs}

    def _sweep_folder(self) -> SweepFolder:
        from ..learner.run.start import run_dir

        return SweepFolder(run_dir(Config.model_validate({"run": {"dir": self.folder}})))
