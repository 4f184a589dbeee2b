"""The errors that reach a user as one message, without a traceback."""


class DwhError(Exception):
    """A load, a check or an engine failed. The message says what, where and what next."""

    exit_status = 1


class UsageError(DwhError):
    """A wrong call, setting or table file."""

    exit_status = 2
