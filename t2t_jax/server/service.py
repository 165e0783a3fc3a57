"""What all protocols share: texts go to a model by one of two lanes, and results come back.

Short requests are translated together. Long ones take turns on another thread, so a short one
never waits for them, and only shares the processor.
"""

import asyncio
import functools
from collections.abc import Sequence
from typing import Any

from fastapi import Request
from starlette.requests import ClientDisconnect

from t2t_jax.server.batcher import Batcher
from t2t_jax.server.directions import Direction, Directions
from t2t_jax.server.jobs import Job, Result, in_turns, together
from t2t_jax.server.refusals import Refusal
from t2t_jax.server.turns import Turns
from t2t_jax.text.lines import is_damaged
from t2t_jax.translation.directions import Offer
from t2t_jax.translation.translator import Translator


class Service:
    """At most `room` requests are taken at a time. `offered` narrows each model's languages."""

    def __init__(
        self,
        translators: Sequence[Translator],
        token: str | None,
        room: int,
        offered: Sequence[Sequence[Offer]] = (),
    ) -> None:
        self.directions = Directions(offered or [each.languages for each in translators])
        self.token, self.waiting = token, 0
        self._translators, self._room = translators, room
        self._short, self._long = Batcher(together), Turns()
        # Requests in one direction share a translator, and so a batch.
        self._directed = functools.lru_cache(1024)(self._translator)

    def _translator(self, model: int, source: str, target: str) -> Translator:
        translator = self._translators[model]
        return translator.with_languages(target, source) if translator.languages else translator

    async def translate(
        self, request: Request, direction: Direction, texts: list[str], with_maps: bool = False
    ) -> list[Result]:
        """The work ends early if the client hangs up."""
        if is_damaged("".join(texts)):
            raise Refusal(422, "The text is not Unicode: it is not UTF-8, or has a lone surrogate.")
        if self.waiting >= self._room:
            raise Refusal(503, "The queue is full. Try again soon.")
        job = Job(self._directed(*direction[:3]), texts, with_maps)
        submitted = (
            self._short.submit(job)
            if job.is_short()
            else self._long.submit(functools.partial(in_turns, job))
        )
        work = asyncio.wrap_future(submitted)
        hang_up: asyncio.Future[Any] = asyncio.ensure_future(request.receive())
        self.waiting += 1
        try:
            await asyncio.wait([work, hang_up], return_when=asyncio.FIRST_COMPLETED)
        finally:
            for future in (submitted, work, hang_up):
                future.cancel()
            self.waiting -= 1
        if work.cancelled():
            raise ClientDisconnect
        return work.result()

    def close(self) -> None:
        """Waits for work that a client has left behind. Python cannot exit while XLA is running."""
        self._short.submit(Job(self._translators[0], [], False)).result()
        self._long.join()
