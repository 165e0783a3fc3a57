"""Sends each of a request's texts to the model for its language."""

import asyncio

from fastapi import Request

from t2t_jax.server.directions import Direction
from t2t_jax.server.jobs import Result
from t2t_jax.server.service import Service


async def translated(
    service: Service,
    request: Request,
    source: str | None,
    target: str | None,
    texts: list[str],
    with_maps: bool = False,
) -> tuple[list[Direction], list[Result]]:
    """The direction and the result of each text."""
    whole = service.directions.choose(source, target, texts)
    directions = [whole] * len(texts)
    if whole.is_detected and texts[1:]:
        # Detecting thousands of texts takes seconds, for which other requests must not wait.
        directions = await asyncio.to_thread(service.directions.of_each, whole, target, texts)
    places: dict[tuple[int, str, str], list[int]] = {}
    for place, direction in enumerate(directions):
        places.setdefault(direction[:3], []).append(place)
    results: dict[int, Result] = {}
    for own in places.values():
        part = [texts[place] for place in own]
        answers = await service.translate(request, directions[own[0]], part, with_maps)
        results |= zip(own, answers, strict=True)
    return directions, [results[place] for place in range(len(texts))]
