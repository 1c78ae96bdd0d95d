"""What changed between two wheels or two sets of them, and which of it hurts a user."""

from .comparison import compare
from .results import Change, Difference

__all__ = ["Change", "Difference", "compare"]
