"""Files that are sent as they are made, so that their size does not matter."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import NamedTuple

from starlette.responses import StreamingResponse

_LINES_AT_ONCE = 200
MEDIA_TYPES = {
    "txt": "text/plain",
    "sh": "text/plain",
    "csv": "text/csv",
    "jsonl": "application/jsonl",
}


class Download(NamedTuple):
    name: str
    """Of the file. It goes into a header, so it is never text from outside."""
    lines: Iterable[str]
    """Each with its line break."""


def as_download(download: Download) -> StreamingResponse:
    """A failure at the start gets its status. A later one breaks the connection, as it should."""
    chunks = _chunks(iter(download.lines))
    first = next(chunks, "")
    return StreamingResponse(
        chain([first], chunks),
        media_type=MEDIA_TYPES[download.name.rpartition(".")[2]],
        headers={"Content-Disposition": f'attachment; filename="{download.name}"'},
    )


def _chunks(lines: Iterator[str]) -> Iterator[str]:
    while chunk := "".join(islice(lines, _LINES_AT_ONCE)):
        yield chunk
