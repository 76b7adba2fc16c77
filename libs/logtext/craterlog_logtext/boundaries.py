"""Where one build ends and the next begins, when several logs are joined in one stream."""

import codecs
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from craterlog_core.text import decode
from craterlog_logtext.framing import FETCH, OUTPUT_MARK, Frame, Framed, read_frame
from craterlog_logtext.identity import Header, headers
from craterlog_logtext.limits import HeadAndTail

_OUTPUT = b"[INFO] [std"
_OUTPUT_MARK = re.compile(OUTPUT_MARK)
_SKIPPED = b"crate skipped"
_FETCH_FAILED = b"this task or one of its parent failed"
# Only a line that holds one of these can matter, so the others are never looked at.
_CUES = (
    b" against ", b"fetching crate ", b" already in cache", b" repository ",
    _SKIPPED, _FETCH_FAILED,
)  # fmt: skip
_CRATER_SPEAKS = re.compile(rb"INFO|boom!")
_OPENING = re.compile(FETCH + rb" *$")
# A trailer has no final newline, so `cat` glues the next log's first line to its last.
_GLUED_OPENING = re.compile(FETCH + rb"\s*$")
_MAX_LINE_BYTES = 64 * 1024
_FETCHED_NAME = re.compile(rb"(?:crate|repository) (\S+)")
_LAST_RECORDS = (b"[ERROR] ", b"[WARN] too many lines in the log", b"[WARN] too much data in the")
_CONTAINER_REMOVED = re.compile(
    rb'\[INFO\] running `.{0,40}docker"? "?rm\b.*\n\[INFO\] \[stdout\] [0-9a-f]{12,64}'
)
_CARGO_ENDING = re.compile(
    rb"error: (?:could not (?:compile|document) |(?:doc)?test failed|\d+ targets? failed)"
    rb"|test result: | *Finished |all doctests ran in "
)


class Splitter:
    """Reads a stream in order and says where each new build starts."""

    def __init__(self) -> None:
        self._header: Header | None = None
        self._fetched: list[bytes] = []
        self._ended = False
        self._frame: Frame | None = None

    @property
    def is_plain(self) -> bool:
        """Whether this is cargo's own output, which never shows where a build starts."""
        return self._frame not in ("agent", "crater")

    @property
    def in_crater_log(self) -> bool:
        """Whether the current build began as crater begins one."""
        return bool(self._header or self._fetched)

    def starts(self, lines: bytes) -> list[int]:
        """The positions in these whole lines at which a build other than the first starts."""
        self._frame = self._frame or read_frame(lines[:_MAX_LINE_BYTES] + b"\n").frame
        if self._frame == "plain":
            return []
        return [
            start + offset
            for start, end in _cued_lines(lines)
            if end - start <= _MAX_LINE_BYTES
            for offset in self._read(lines[start:end])
        ]

    def _read(self, raw: bytes) -> Iterator[int]:
        (line, frame), offset = _tidy(raw), 0
        if self._frame == "agent" and frame != "agent":
            return
        while line.startswith(_SKIPPED):
            if self._header or self._ended:
                yield offset
            self._begin(ended=True)
            line, offset = line[len(_SKIPPED) :], raw.find(_SKIPPED, offset) + len(_SKIPPED)
        if line.startswith((_FETCH_FAILED, b"[ERROR] " + _FETCH_FAILED)):
            self._ended = True
        if not line.startswith(b"[") and (glued := _GLUED_OPENING.search(raw, offset)):
            line, offset = glued[0].rstrip(), glued.start()

        if _OPENING.match(line):
            # With no header, no trailer and the same name, crater is only trying the fetch again.
            name = _FETCHED_NAME.findall(line)
            if self._header or self._ended or self._fetched not in ([], name):
                yield offset
                self._begin()
            self._fetched = name
        elif header := next(headers(line), None):
            if self._is_another_build(header):
                yield offset
                self._begin()
            self._header, self._ended = header, False

    def _is_another_build(self, header: Header) -> bool:
        if self._header is None:
            return self._ended
        if (header.crate, header.experiment) != (self._header.crate, self._header.experiment):
            return True
        # The same header again is a retry. A new toolchain with no new fetch is a log from 2024,
        # when the end toolchain's log began with the whole of the start's, unless this is the
        # agent's own output, which shows the one fetch once.
        from_agent = self._frame == "agent"
        return header.toolchain != self._header.toolchain and (from_agent or not self._fetched)

    def _begin(self, *, ended: bool = False) -> None:
        self._header, self._fetched, self._ended = None, [], ended


def looks_finished(tail: bytes) -> bool:
    """Whether a log that ends in this text could be whole.

    No log has an end marker. These lines also stand between a build's steps, but there more
    follows at once, so a short silence after one of them is enough to call the build over.
    """
    lines = tail.rstrip().rsplit(b"\n", 2)[-2:]
    ending = _tidy(b"\n".join(lines)).text
    last = ending.rpartition(b"\n")[2]
    if last.startswith(b"["):
        return last.startswith(_LAST_RECORDS) or bool(_CONTAINER_REMOVED.fullmatch(ending))
    is_trailer = any(mark in tail for mark in (b"[INFO] running `", _OUTPUT, _FETCH_FAILED))
    return is_trailer or last == _SKIPPED or bool(_CARGO_ENDING.match(last))


def split_logs(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """The logs in a stream, each within the size limit.

    Joined again, they are the stream, except that several logs in UTF-16 come as UTF-8.
    """
    head = next(rest := iter(blocks), b"")
    blocks, encoding = chain([head], rest), decode(head[:4]).encoding
    if encoding == "utf-8":
        return _split(blocks)
    as_saved = HeadAndTail()

    def kept() -> Iterator[bytes]:
        for block in blocks:
            as_saved.add(block)
            yield block

    texts = codecs.iterdecode(kept(), encoding, "replace")
    logs = _split(text.replace("\ufeff", "").encode() for text in texts)
    first = list(islice(logs, 2))
    return chain(first, logs) if len(first) > 1 else iter([as_saved.log()])


def _split(blocks: Iterable[bytes]) -> Iterator[bytes]:
    splitter, log = Splitter(), HeadAndTail()
    for block, starts_a_line in _whole_lines(blocks):
        position = 0
        for start in splitter.starts(block) if starts_a_line else ():
            log.add(block[position:start])
            yield log.log()
            log, position = HeadAndTail(), start
        log.add(block[position:])
    if log.size:
        yield log.log()


def _whole_lines(blocks: Iterable[bytes]) -> Iterator[tuple[bytes, bool]]:
    """Blocks of whole lines, marked True, and the pieces of any endless line, marked False."""
    pending, in_long_line = b"", False
    for block in blocks:
        if in_long_line:
            end = block.find(b"\n") + 1 or len(block)
            yield block[:end], False
            in_long_line, block = block[end - 1 : end] != b"\n", block[end:]
        lines, newline, pending = (pending + block).rpartition(b"\n")
        if newline:
            yield lines + newline, True
        if len(pending) > _MAX_LINE_BYTES:
            yield pending, False
            pending, in_long_line = b"", True
    yield pending, True


def _cued_lines(text: bytes) -> list[tuple[int, int]]:
    spans = set()
    for cue in _CUES:
        end = 0
        while (found := text.find(cue, end)) >= 0:
            start, end = text.rfind(b"\n", 0, found) + 1, text.find(b"\n", found) + 1 or len(text)
            if _OUTPUT_MARK.search(text, start, found):
                continue
            # Tidying a line is slow, and a log can have any number that only hold a cue.
            if cue in (_SKIPPED, _FETCH_FAILED) or _CRATER_SPEAKS.search(text, start, found):
                spans.add((start, end))
    return sorted(spans)


def _tidy(lines: bytes) -> Framed:
    # With no line feed at all, carriage returns would be taken for line ends.
    text, frame = read_frame(lines + b"\n")
    return Framed(text.rstrip(b"\n"), frame)
