"""Writes to the host's log, under the step's name. `print` goes nowhere."""

from ._host import interface


def _write(level: str, message: object) -> None:
    log = interface("log")
    log.write(log.Level[level], str(message))


def debug(message: object) -> None:
    """Detail, shown only with `--verbose`."""
    _write("DEBUG", message)


def info(message: object) -> None:
    """Something worth knowing."""
    _write("INFO", message)


def warn(message: object) -> None:
    """Something that may be wrong."""
    _write("WARN", message)


def error(message: object) -> None:
    """Something that is wrong, though the record goes on."""
    _write("ERROR", message)
