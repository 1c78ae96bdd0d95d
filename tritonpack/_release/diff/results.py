"""What `diff` reports. This is its JSON, so fields may be added but not changed."""

from typing import Literal

import msgspec

FailOn = Literal["change", "regression"]


class Change(msgspec.Struct):
    """A value before and after; null where there was none."""

    name: str
    old: str | int | None
    new: str | int | None


class Regression(msgspec.Struct, kw_only=True):
    """A change that hurts those who use the old `wheel`. One that was `accepted` fails nothing.

    If it is `estimated`, it rests on a wheel on which no proof has run.
    """

    id: str
    wheel: str
    message: str
    estimated: bool = False
    accepted: bool = False


class Difference(msgspec.Struct, kw_only=True):
    """What `diff` found in two wheels. `ok` is its verdict, by `fail_on`.

    `identical` is about content: two wheels may be zipped differently. Files carry their sizes,
    and `estimated` says whether either wheel's GPUs are an estimate.
    """

    schema: Literal[1] = 1
    identical: bool
    old: str
    new: str
    added: list[Change]
    removed: list[Change]
    changed: list[Change]
    modes: list[Change]
    tools: list[Change]
    gpus_gained: list[str]
    gpus_lost: list[str]
    features_gained: dict[str, list[str]]
    features_lost: dict[str, list[str]]
    estimated: bool
    requirements_added: list[str]
    requirements_removed: list[str]
    summary: list[Change]
    ok: bool = False
    fail_on: FailOn = "change"
    regressions: list[Regression] = []


class SetDifference(msgspec.Struct, kw_only=True):
    """What `diff` found in two folders or sites. `ok` is its verdict, by `fail_on`.

    `regressions` are those of all the `pairs`, and one for each wheel that was lost.
    `passed_over` counts the wheels that are yanked or retired, or have a newer one for the same purpose.
    A file name that several CUDA versions share is written `cu128/FILENAME`.
    """

    schema: Literal[1] = 1
    ok: bool
    fail_on: FailOn
    identical: bool
    old: str
    new: str
    pairs: list[Difference]
    wheels_added: list[str]
    wheels_removed: list[str]
    passed_over: int
    regressions: list[Regression]
