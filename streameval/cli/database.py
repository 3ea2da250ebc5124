"""Opening the monitor that a command names."""

from streameval.errors import InputError
from streameval.monitoring.monitor import Monitor


def open_monitor(database: str, name: str | None) -> Monitor:
    """`database` may hold a password, so messages use the monitor's `path`."""
    try:
        return Monitor.open(database, name=name)
    except ImportError as error:
        raise InputError(str(error)) from None
