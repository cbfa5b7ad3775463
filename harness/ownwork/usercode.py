"""The user's own classes and functions, named as `module:name`, and what is said when they fail."""

import functools
import importlib
import os
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from memtoll.harness.ownwork.imports import local_imports
from memtoll.harness.study.plan.fingerprints import CodeDigest, digest, path_digest
from memtoll.proxy.common.errors import InputError, MemtollError
from memtoll.proxy.common.settings import did_you_mean

_IMPORTING = threading.RLock()


@dataclass(frozen=True)
class UserCode:
    reference: str
    folder: Path
    """The study's folder, where a module is looked for first."""

    @property
    def _module(self) -> str:
        return self.reference.rpartition(":")[0]

    @property
    def _file(self) -> Path:
        name = self._module
        return self.folder / (name if name.endswith(".py") else f"{name.replace('.', '/')}.py")

    @functools.cached_property
    def digest(self) -> CodeDigest:
        """Of the code that lies beside the study. An installed module is known by its name alone."""
        source = next((path for path in (self._file, self._file.with_suffix("")) if path.exists()), None)
        if source is None:
            return CodeDigest(digest(self.reference), digest(self.reference))
        entry = path_digest(source)
        helpers = {
            os.path.relpath(path, self.folder): path_digest(path)
            for path in local_imports(source, self.folder)
        }
        return CodeDigest(digest([entry, helpers]) if helpers else entry, entry)

    def load(self) -> Any:
        with _IMPORTING, self.explain_errors("while it was imported", InputError):
            module = self._import()
        name = self.reference.rpartition(":")[2]
        if not callable(found := getattr(module, name, None)):
            hint = did_you_mean(name, vars(module)) or " Check the name."
            raise InputError(f"{self._module} has no class or function {name!r}.{hint}")
        return found

    def _import(self) -> ModuleType:
        if str(self.folder) not in sys.path:
            sys.path.append(str(self.folder))  # for the modules beside it
        if not self._file.is_file():
            try:
                return importlib.import_module(self._module)
            except ModuleNotFoundError as error:
                if not f"{self._module}.".startswith(f"{error.name}."):
                    raise
                raise InputError(
                    f"Cannot find {self.reference}: there is no {self._file}, nor such a module installed."
                ) from error
        # Named by its content, so that it neither hides an installed module nor outlives an edit.
        name = f"memtoll_user_{digest([str(self._file), self.digest])[:16]}"
        if name not in sys.modules:
            module = ModuleType(name)
            module.__file__ = str(self._file)
            sys.modules[name] = module
            try:
                exec(compile(self._file.read_bytes(), self._file, "exec"), vars(module))
            except BaseException:
                del sys.modules[name]
                raise
        return sys.modules[name]

    @contextmanager
    def explain_errors(self, when: str, kind: type[MemtollError] = MemtollError) -> Iterator[None]:
        """Turn whatever the code raises into one sentence that names its line."""
        try:
            yield
        except MemtollError:
            raise
        except (Exception, SystemExit) as error:
            stack = traceback.extract_tb(error.__traceback__)
            frames = [frame for frame in stack if frame.filename == str(self._file)]
            place = f" ({self._file.name}, line {frames[-1].lineno})" if frames else ""
            advice = "Mend it and run the command again."
            if isinstance(error, ModuleNotFoundError):
                advice = f"It runs in memtoll's own environment, {sys.prefix}: install what it imports there."
            cause = f"{type(error).__name__} {when}{place}: {str(error).rstrip('.')}"
            raise kind(f"{self.reference} raised {cause}. {advice}") from error
