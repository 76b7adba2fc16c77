"""What several views take from a URL. msgspec checks it, and describes it for OpenAPI."""

from typing import Annotated

from msgspec import Meta, Struct

PageNumber = Annotated[int, Meta(ge=1, le=1_000_000, description="Which page, from 1.")]
Reruns = Annotated[
    tuple[str, ...],
    Meta(max_length=8, description="Re-runs to merge into the verdicts, in the order they ran."),
]


class NoParameters(Struct, frozen=True):
    pass


def run_names(experiment: str, reruns: tuple[str, ...]) -> list[str | None]:
    """In a URL, the empty name stands for the builds that have no experiment."""
    return [name or None for name in (experiment, *filter(None, reruns))]


def page_of(number: int, size: int) -> slice:
    return slice((number - 1) * size, number * size)
