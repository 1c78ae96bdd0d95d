from .profile import start

__all__ = ["start"]
