"""Which programs a folder holds, how each is started, and which of them a seed picks."""

import hashlib
import os
import re
import shlex
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import tomllib

LIST_NAME = "survey.toml"


class SurveyError(Exception):
    """Bad input, with a message for the user."""


@dataclass(frozen=True)
class Program:
    name: str
    folder: Path  # its working folder
    command: tuple[str, ...]
    times: str | None = None  # a regular expression for times that the usual patterns miss

    def digest(self) -> str:
        """Covers the command, and those of its words that are files: the executable and its inputs."""
        paths = [self.folder / word for word in self.command]
        return digest_of(self.command, [path for path in paths if os.path.isfile(path)])


def digest_of(words: Iterable[str], files: Iterable[Path]) -> str:
    digest = hashlib.sha256(shlex.join(words).encode())
    for file in files:
        digest.update(file.read_bytes())
    return digest.hexdigest()


def is_executable(path: Path) -> bool:
    return path.is_file() and os.access(path, os.X_OK)


def listed_program(root: Path, name: str, entry: object) -> Program:
    where = f"{root / LIST_NAME}: [{name}]"
    if not isinstance(entry, dict) or not all(isinstance(value, str) for value in entry.values()):
        raise SurveyError(f"{where} must be a table of strings")
    if unknown := entry.keys() - {"command", "folder", "times"}:
        raise SurveyError(f"{where} has the unknown key {min(unknown)}")
    try:
        command = tuple(shlex.split(entry.get("command", "")))
        re.compile(entry.get("times", ""))
    except (ValueError, re.error) as error:
        raise SurveyError(f"{where}: {error}") from error
    if not command:
        raise SurveyError(f"{where} needs a command")
    folder = root / entry.get("folder", name)
    if not is_executable(folder / command[0]):
        raise SurveyError(f"{where}: {folder / command[0]} is not an executable file")
    return Program(name, folder, command, entry.get("times"))


def find_programs(root: Path) -> list[Program]:
    """Those that the folder's list names, in its order. Without a list, each executable in it or one level down."""
    if not root.is_dir():
        raise SurveyError(f"{root} is not a folder")
    if (root / LIST_NAME).exists():
        try:
            entries = tomllib.loads((root / LIST_NAME).read_text(encoding="utf-8-sig"))
        except ValueError as error:
            raise SurveyError(f"{root / LIST_NAME}: {error}") from error
        programs = [listed_program(root, name, entry) for name, entry in entries.items()]
    else:
        files = sorted(filter(is_executable, [*root.glob("*"), *root.glob("*/*")]))
        programs = [Program(str(file.relative_to(root)), file.parent, (f"./{file.name}",)) for file in files]
    if not programs:
        raise SurveyError(f"{root} holds no programs")
    return programs


def shuffled(programs: list[Program], seed: int) -> list[Program]:
    """The order depends on the seed and the names alone, so adding a program does not reorder the others."""
    return sorted(programs, key=lambda program: digest_of([str(seed), program.name], []))
