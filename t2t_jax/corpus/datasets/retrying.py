"""Which failures of a request are worth waiting out, and for how long."""

import email.utils
import errno
import http.client
import socket
import ssl
from collections.abc import Callable
from datetime import UTC, datetime
from time import sleep
from typing import TypeVar
from urllib.error import HTTPError, URLError

import tenacity

from t2t_jax.errors import TransientError, UserError
from t2t_jax.progress import duration, log

T = TypeVar("T")

PATIENCE_SECONDS = 15 * 60
# A machine that has no network, or a host name that nobody knows, will hardly mend by itself.
_OFFLINE_PATIENCE_SECONDS = 30
_GROWING_PAUSES = tenacity.wait_exponential(multiplier=2, max=120)
_TRANSIENT_STATUSES = {408, 429, *range(500, 600)}


class RefusedError(UserError):
    """The host does not give this file, and waiting will not change that."""


def patiently(
    attempt: Callable[[], T], url: str, remedy: str, patience: float = PATIENCE_SECONDS
) -> T:
    """Repeats `attempt` with growing pauses, which add up to at most `patience` seconds.

    Raises a `TransientError` when that time is spent, and a `UserError` at once if waiting cannot
    help. Either message names `url` and ends with `remedy`.
    """
    failures: list[BaseException] = []

    def limit() -> float:
        offline = all(map(_is_offline, failures))
        return min(patience, _OFFLINE_PATIENCE_SECONDS) if offline else patience

    def recorded_attempt() -> T:
        try:
            return attempt()
        except Exception as error:
            failures.append(error)
            raise

    def announce(state: tenacity.RetryCallState) -> None:
        log.warning(
            f"{url}: {_describe(failures[-1])}. Waiting {duration(state.upcoming_sleep)} to try "
            f"again, and at most {duration(limit())} in all."
        )

    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception(_is_transient),
        wait=lambda state: max(_GROWING_PAUSES(state), _retry_after(failures[-1])),
        stop=lambda state: state.idle_for + state.upcoming_sleep > limit(),
        before_sleep=announce,
        sleep=sleep,
        reraise=True,
    )
    try:
        return retrying(recorded_attempt)
    except (OSError, ValueError, http.client.HTTPException) as error:
        problem = f"Could not download {url} ({_describe(error)})."
        if _is_transient(error):
            raise TransientError(f"{problem} Run the command again later. {remedy}") from None
        is_the_hosts = isinstance(error, URLError | ValueError)  # Unlike a full disk.
        raise (RefusedError if is_the_hosts else UserError)(f"{problem} {remedy}") from None


def _cause(error: BaseException) -> BaseException:
    """urllib wraps a failure to connect in a `URLError`."""
    wrapped = isinstance(error, URLError) and error.reason
    return wrapped if isinstance(wrapped, BaseException) else error


def _is_offline(error: BaseException) -> bool:
    cause = _cause(error)
    no_route = getattr(cause, "errno", None) in (errno.ENETUNREACH, errno.ENETDOWN)
    return no_route or isinstance(cause, socket.gaierror)


def _is_transient(error: BaseException) -> bool:
    if isinstance(error, HTTPError):
        return error.code in _TRANSIENT_STATUSES
    cause = _cause(error)
    if isinstance(cause, ssl.SSLCertVerificationError | http.client.InvalidURL):
        return False
    # Any other `OSError`, such as a full disk, is this machine's own trouble.
    return (
        isinstance(cause, ConnectionError | TimeoutError | ssl.SSLError | http.client.HTTPException)
        or getattr(cause, "errno", None) == errno.EHOSTUNREACH
        or _is_offline(cause)
    )


def _retry_after(error: BaseException) -> float:
    """The seconds that the host asks us to wait. Its header gives either a number or a date."""
    value = error.headers.get("Retry-After", "").strip() if isinstance(error, HTTPError) else ""
    if value.isdecimal():
        return float(value)
    try:
        date = email.utils.parsedate_to_datetime(value)
    except (ValueError, OverflowError):
        return 0
    return (date.replace(tzinfo=date.tzinfo or UTC) - datetime.now(UTC)).total_seconds()


def _describe(error: BaseException) -> str:
    wait = _retry_after(error)
    return str(_cause(error)) + (f"; the host asks to wait {duration(wait)}" if wait > 0 else "")
