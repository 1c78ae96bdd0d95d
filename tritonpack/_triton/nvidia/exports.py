"""The calls in each driver's libcuda, as scripts/driver_exports.py read them in NVIDIA's files."""

from typing import Literal

from ..._table import Table
from .versions import driver_meets


class Step(Table, frozen=True):
    """The calls that one driver adds to those before it."""

    driver: str
    read_from: tuple[str, ...]
    adds: tuple[str, ...]


class DriverExports(Table, frozen=True):
    """The contents of driver-exports.json, oldest driver first."""

    schema: Literal[1]
    steps: tuple[Step, ...]

    def of(self, driver: str) -> list[str]:
        """The calls that a driver is known to have."""
        calls: list[str] = []
        for step in self.steps:
            if driver_meets(driver, step.driver):
                calls += step.adds
        return calls
