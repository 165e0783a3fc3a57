"""The one exception that is the user's to fix."""


class UserError(Exception):
    """Its message names the cause and the remedy, so it is shown without a traceback."""
