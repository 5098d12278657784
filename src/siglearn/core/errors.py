"""The exceptions that siglearn raises, and a warning."""


class InputError(ValueError):
    """An argument, a parameter or a file cannot be used. The message says which, and why."""


class DivergenceError(InputError, ArithmeticError):
    """A recursion blew up. The message names the sample and the parameter to change."""


class ModelFileError(InputError):
    """A model cannot be saved, or a model file cannot be read."""


class ImpossibleEvidenceError(InputError):
    """A graphical model gives the evidence no probability at all."""


class IntractableError(InputError):
    """A model is too wide for exact inference. The message gives the size, and what to try."""


class MissingExtraError(InputError, ImportError):
    """An optional package is not installed. The message gives the command that installs it."""


class RankWarning(UserWarning):
    """The data do not determine every parameter. The message says what was returned instead."""
