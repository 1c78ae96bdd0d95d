"""What changed between two wheels or two sets of them, and which of it hurts a user."""

from .results import Change, Difference
from .wheels import compare

__all__ = ["Change", "Difference", "compare"]
