"""Finds the deprecation warnings that our own code brings about. It is also a pytest plugin.

A filter on a warning's module would miss those that a library attributes to itself, and an error
raised on the spot would be swallowed wherever we try a kernel. So the stack decides.
"""

import sys
import warnings

_KINDS = DeprecationWarning, PendingDeprecationWarning, FutureWarning
_WRAPPERS = "warnings", "_py_warnings", "typing_extensions", "functools", "contextlib"
_LIBRARIES = "jax", "flax", "optax", "orbax"
_SILENCED = "ignore", None, DeprecationWarning, None, 0


def watch(report):
    """Calls `report` with a line about each such warning from now on."""
    plain = warnings.warn

    def warn(message, category=None, stacklevel=1, *others, **options):
        kind = type(message) if isinstance(message, Warning) else category or UserWarning
        is_deprecation = issubclass(kind, _KINDS) or "deprecat" in str(message).lower()
        if is_deprecation and (place := _our_call(sys._getframe(1))):
            report(f"{place}: {kind.__name__}: {message}")
        plain(message, category, max(stacklevel, 1) + 1, *others, **options)

    warnings.warn = warn


def _our_call(frame):
    """Where we called the library that warns. One library's use of another is not ours to mend."""
    library = None
    while frame:
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if package == "t2t_jax":
            return f"{frame.f_code.co_filename}:{frame.f_lineno}"
        if package in _LIBRARIES and library in (None, package):
            if frame.f_code.co_name == "<module>" and warnings.filters[:1] == [_SILENCED]:
                return None  # While it is imported, a library silences its own use of an old name.
            library = package
        elif package not in _WRAPPERS and not (package == "importlib" and library):
            return None
        frame = frame.f_back
    return None


_found = []


def pytest_configure():
    watch(_found.append)


def pytest_runtest_makereport(item, call):
    """Fails the test in which one was found, or the first test if it was found on importing."""
    if _found and call.when == "call" and not call.excinfo:
        import pytest  # A command that is watched must not import it.

        lines = ["Our code uses what is deprecated:", *dict.fromkeys(_found)]
        _found.clear()
        failure = pytest.CallInfo.from_call(lambda: pytest.fail("\n".join(lines), False), "call")
        return pytest.TestReport.from_item_and_call(item, failure)
    return None
