"""The errors that eigenlens raises on purpose. Each message says what to do next."""


class EigenlensError(Exception):
    """Base of every deliberate error. The command line prints these without a traceback."""


class InputError(EigenlensError, ValueError):
    """The data, a file or a parameter cannot be used as given."""


class InputTypeError(InputError, TypeError):
    """The input holds something other than real numbers."""


class TooLargeError(EigenlensError, MemoryError):
    """The work would not fit in memory, and was not started."""


class ConvergenceError(EigenlensError, ArithmeticError):
    """An iteration could not reach the promised accuracy."""


class MissingExtraError(EigenlensError, ImportError):
    """An optional dependency is not installed."""
