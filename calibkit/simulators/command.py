"""A model that is a program: started without a shell, in a fresh folder for each run."""

import os
import shutil
import subprocess
import tempfile
import time
from contextlib import suppress
from fnmatch import fnmatch
from functools import cached_property
from pathlib import Path

from calibkit.arrays import Floats
from calibkit.errors import InputError
from calibkit.parameters import ParameterSpace
from calibkit.records import fingerprint
from calibkit.series import Outputs
from calibkit.simulators import folders
from calibkit.simulators.base import RunError, Simulator, is_disk_full, layout_hash
from calibkit.simulators.dependencies import (
    files_mentioned,
    is_script,
    is_users_file,
    with_files_of_scripts,
)
from calibkit.simulators.model_inputs import ModelInputs
from calibkit.simulators.processes import ProcessTree, child_environment
from calibkit.simulators.settings import ModelSettings


class CommandSimulator(Simulator):
    def __init__(self, settings: ModelSettings, space: ParameterSpace) -> None:
        assert settings.command is not None
        self.space, self.base = space, settings.folder
        self.job_timeout, self.ignored = settings.timeout, settings.ignore
        self._settings, self._command = settings, settings.command
        self._inputs = ModelInputs(settings, space)
        # Words of the command that name the study's files must still do so in a run's folder.
        self._files = {
            position: Path(os.path.normpath(self.base / word))
            for position, word in enumerate(settings.command)
            if os.path.isfile(self.base / word) and not self._is_made_by_run(word)  # noqa: PTH113
        }

    def __call__(self, x: Floats) -> Outputs:
        with tempfile.TemporaryDirectory(prefix="calibkit-", dir=self._settings.scratch) as folder:
            return self.run_in(self.as_written(x), Path(folder))

    @cached_property
    def setup(self) -> str:
        # Other arguments that name files may be logs; the watchlist finds out.
        programs = [
            path
            for position, path in self._files.items()
            if is_users_file(path.resolve(), self.base) and (position == 0 or is_script(path))
        ]
        inputs = {name: folders.hash_contents(p) for name, p in self._settings.inputs.items()}
        return fingerprint(
            self._command, programs, inputs, self._inputs.fingerprint, layout_hash(self.space)
        )

    @property
    def fingerprint(self) -> str:
        outputs = [
            output.model_dump_json(exclude_defaults=True) for output in self._settings.output
        ]
        return fingerprint(self.setup, outputs)

    def as_written(self, x: Floats) -> Floats:
        return self._inputs.as_written(x)

    def run_in(self, x: Floats, folder: Path) -> Outputs:
        # A finished run is read again after a kill, or when other outputs are wanted from it.
        if (ending := folders.read_ending(folder)) and ending.status == 0:
            with suppress(RunError):
                return self.collect(folder)
        folders.make_fresh(folder)
        ending = self._execute(self.prepare(x, folder), folder)
        folders.check_space(folder)
        folders.write_ending(folder, ending)
        folders.check_ending(folder, ending, self.job_timeout)
        return self.collect(folder)

    def prepare(self, x: Floats, folder: Path, copies: Path | None = None) -> list[str]:
        def reach(path: Path, start: Path) -> str:
            if copies is None or not path.is_relative_to(self.base):
                return str(path)
            return os.path.relpath(copies / path.relative_to(self.base), start)

        if copies is not None and not copies.exists():
            self._copy_files(copies)
        command = self._inputs.write(x, folder)
        for name, path in self._settings.inputs.items():
            link = folder / name
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(reach(path, link.parent))
        for position, path in self._files.items():
            command[position] = reach(path, folder)
        threads = self._settings.threads
        names = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
        return ["env", *(f"{n}={threads}" for n in names), *command] if threads else command

    def collect(self, folder: Path) -> Outputs:
        from calibkit.observations import read_output

        try:
            return {output.key: read_output(folder, output) for output in self._settings.output}
        except InputError as error:
            # Without the folder, the same fault in many runs has one description.
            raise RunError(str(error).replace(f"{folder}{os.sep}", "")) from None

    def tidy(self, folder: Path) -> None:
        if self._settings.keep == "failed":
            shutil.rmtree(folder, ignore_errors=True)

    def files_named(self) -> set[Path]:
        found = {path.resolve() for path in self._files.values()}
        if 0 not in self._files and (program := shutil.which(self._command[0])):
            found.add(Path(program).resolve())
        for template in self._inputs.templates.values():
            found |= files_mentioned(template.text, None, self.base)
        found.update(path for path in self._settings.inputs.values() if path.is_file())
        found = with_files_of_scripts((p for p in found if is_users_file(p, self.base)), self.base)
        given = set(self._settings.inputs.values())
        return self.without_ignored(
            path
            for path in found
            if path in given or not self._is_made_by_run(os.path.relpath(path, self.base))
        )

    def _is_made_by_run(self, name: str) -> bool:
        """Such a file may lie beside the study too, left by a run made by hand."""
        settings, name = self._settings, os.path.normpath(name)
        made = (*settings.templates, *settings.parameter_files, *settings.inputs)
        return name in made or any(fnmatch(name, str(output.file)) for output in settings.output)

    def _copy_files(self, copies: Path) -> None:
        for path in {*self.files_named(), *self._files.values(), *self._settings.inputs.values()}:
            if path.is_relative_to(self.base):
                target = copies / path.relative_to(self.base)
                target.parent.mkdir(parents=True, exist_ok=True)
                if path.is_dir():
                    shutil.copytree(path, target, dirs_exist_ok=True)
                else:
                    shutil.copy(path, target)
        copies.mkdir(exist_ok=True)

    def _execute(self, command: list[str], folder: Path) -> folders.Ending:
        environment = child_environment() | {"PWD": str(folder)}
        with (
            (folder / folders.STDOUT).open("wb") as out,
            (folder / folders.STDERR).open("wb") as err,
        ):
            start = time.monotonic()
            try:
                tree = ProcessTree(command, cwd=folder, env=environment, stdout=out, stderr=err)
            except OSError as error:
                if is_disk_full(error):
                    raise
                raise InputError(
                    f"model.command: cannot start {self._command[0]!r} ({error.strerror}); it must "
                    "be built and executable, and lie on PATH or at a path from the study file"
                ) from None
        try:
            with suppress(subprocess.TimeoutExpired):
                tree.root.wait(self.job_timeout)
        finally:
            status = tree.kill()
        return folders.Ending(status, time.monotonic() - start)
