"""Values that a kernel may take from outside its source. SCALE changes them all, and none of Triton's keys."""

import collections
import dataclasses
import enum
import os
import types

PLAIN = float(os.environ["SCALE"])
TABLE = {"scale": PLAIN}


class Base:
    scale = PLAIN


class Child(Base):
    pass


@dataclasses.dataclass(frozen=True, slots=True)
class Slots:
    scale: float


class Computed:
    @property
    def scale(self):
        return PLAIN

    def __repr__(self):
        return "the same whatever its scale"


class Mode(enum.Enum):
    FAST = PLAIN


instance = Child()
slots = Slots(PLAIN)
computed = Computed()
named = collections.namedtuple("Named", "scale")(PLAIN)
lazy = types.ModuleType("lazy")
lazy.__getattr__ = lambda name: PLAIN if name == "SCALE" else object.__getattribute__(lazy, name)
