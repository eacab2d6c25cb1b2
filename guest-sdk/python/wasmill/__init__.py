"""Write Wasmill plugins in Python.

A plugin is a subclass of `Transform`, `Aggregate`, `Join` or `Process`, marked with `@export`. The
step's `config` table gives its constructor's keyword arguments. Keep nothing in it or in globals
from one record to the next: the host may replace the instance at any time.
"""

from . import log
from .event import Event, Window
from .migrations import Migrations
from .number import Number
from .output import Output, Record
from .plugins import Aggregate, Join, Process, Transform, export
from .state import Cell, KeyedCell, KeyedMap, Map
from .table import Table
from .timers import Domain, Timer, Timers

__all__ = [
    "Aggregate",
    "Cell",
    "Domain",
    "Event",
    "Join",
    "KeyedCell",
    "KeyedMap",
    "Map",
    "Migrations",
    "Number",
    "Output",
    "Process",
    "Record",
    "Table",
    "Timer",
    "Timers",
    "Transform",
    "Window",
    "export",
    "log",
]
