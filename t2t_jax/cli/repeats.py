"""What an option does when it is given twice. argparse would keep the last value, in silence."""

import argparse
import sys
from typing import Any

# What to do in place of repeating an option, by its `dest`.
_ADVICE = {
    "test": "Score each test set with a `t2t evaluate --test` of its own.",
    "input": "Join the files, or run the command for each.",
    "to": "Run the command for each language.",
    "langs": "To train on several language pairs, give each entry of data.corpora its langs.",
    "columns": "To train on files that differ, give each entry of data.corpora its columns.",
    "encoding": "To train on files that differ, give each entry of data.corpora its encoding.",
}
_FILE_SETTINGS = {f"data.{key}" for key in ("train", "corpora", "dev", "dev_sets", "test")}


class Once(argparse.Action):
    """The default. A second file, language or name is refused, since both would seem to count.

    A later number replaces an earlier one, so that a script can override its own defaults.
    """

    def __call__(self, parser: Any, namespace: Any, value: Any, option: Any = None) -> None:
        given = vars(namespace).setdefault("given_options", set())
        earlier = getattr(namespace, self.dest)
        if self.dest in given and earlier != value:
            if not self.replaces(value):
                advice = _ADVICE.get(self.dest, "Keep one.")
                raise argparse.ArgumentError(
                    self, f"is given twice, but only one can count. {advice}"
                )
            _warn(f"{option} {value}", f"{option} {earlier}")
        given.add(self.dest)
        setattr(namespace, self.dest, value)

    def replaces(self, value: Any) -> bool:
        return isinstance(value, int | float)


class Last(Once):
    """For a name that a script or the Makefile sets before it passes the user's options on."""

    def replaces(self, value: Any) -> bool:
        return True


class Each(argparse.Action):
    """Collects the values in order. One that comes again counts once."""

    def __call__(self, parser: Any, namespace: Any, value: Any, option: Any = None) -> None:
        values = getattr(namespace, self.dest) or []
        setattr(namespace, self.dest, values if value in values else [*values, value])


class Settings(argparse.Action):
    """For `--set`. A later value of a key replaces an earlier one, unless it names text files."""

    def __call__(self, parser: Any, namespace: Any, value: Any, option: Any = None) -> None:
        values, key = getattr(namespace, self.dest), key_of(value)
        earlier = next((each for each in reversed(values) if key_of(each) == key), value)
        if earlier != value:
            if key in _FILE_SETTINGS:
                raise argparse.ArgumentError(self, f"{key} is given twice, but only one can count.")
            _warn(f"{option} {value}", f"{option} {earlier}")
        setattr(namespace, self.dest, [*values, value])


def key_of(setting: str) -> str:
    return setting.partition("=")[0].strip()


def _warn(later: str, earlier: str) -> None:
    print(f"warning: {later} replaces the earlier {earlier}.", file=sys.stderr)
