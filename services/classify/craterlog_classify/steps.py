"""Finds the step that decided a build: the last command of the last attempt.

Crater stops at the first command that fails, so nothing before that step can be the cause.
"""

import re
from typing import Literal

from msgspec import Struct

StepKind = Literal["fetch", "prepare", "compile", "test"]

_COMMAND = b"\n[INFO] running"
_DOCKER_CHORE = re.compile(
    rb'.{0,40}?docker(?:\.exe)?"? "?(?P<verb>inspect|rm|start|kill|stop|wait|exec(?!.*cargo))\b'
)
# The subcommand follows the toolchain: `"cargo" "+beta" "test"`, or `cargo +beta test` in 2017.
_CARGO_VERB = re.compile(rb'cargo(?:\.exe)?"? (?:"?\+[^ ]{1,120} )?"?([a-z][a-z-]+)')
_PREPARING = {b"metadata", b"read-manifest", b"generate-lockfile", b"fetch", b"update"}
_HEADER = re.compile(
    rb"\n\[INFO\] (checking unstable|testing|building|checking|linting|documenting|fixing) "
    rb"[^\n]{1,400}? against "
)
_FETCHING = re.compile(
    rb"\n\[INFO\] (?:fetching crate|cloning repos|updating cached|crate .* in cache)"
)
_CRATER_RECORD = re.compile(
    rb"\n\[(?:INFO\] (?:\[std(?:out|err)\]|extracting crate|validating manifest)"
    rb"|(?:ERROR|INFO)\] (?:this task or one|error running command|overridden task|caused by: ))"
)


class Step(Struct, frozen=True, gc=False):
    """Offsets are into the text given to `last_step`."""

    kind: StepKind | None
    """None for plain output, and for a fragment that does not show its command."""
    framed: bool
    """Whether the lines carry crater's prefixes."""
    verb: bytes | None
    """The header's verb, such as `testing`."""
    command: bytes
    start: int
    output_end: int
    """Where the container's removal begins. A failure to remove it fails no build."""
    cleaned_up: bool
    """Whether crater went on to tidy up, which shows that the command ended."""

    @property
    def is_final(self) -> bool:
        """Whether the build has passed once this step has."""
        if self.verb == b"testing":
            return self.kind == "test"
        if self.verb == b"building":
            return b"--no-run" in self.command
        return self.kind not in ("fetch", "prepare")


def last_step(text: bytes) -> Step:
    """The deciding step of canonical text that starts with a newline."""
    start, command, output_end, cleaned_up = _last_command(text)
    header = _HEADER.search(text)
    if header is None:
        fetching = _FETCHING.search(text) is not None
        framed = fetching or bool(command) or cleaned_up or bool(_CRATER_RECORD.search(text))
        if framed and b"\ntest result: " in text and b"\n[INFO] [stdout] " not in text:
            # Plain output, in which a test has printed something that looks like crater's.
            return Step(None, False, None, b"", 0, len(text), cleaned_up=False)
        kind = _kind(command) if command else None
        if fetching and not _cargo_verb(command):
            kind = "fetch"
        return Step(kind, framed, None, command, start, output_end, cleaned_up)
    last_header = text.rfind(header[0], start)
    if last_header < 0:
        return Step(_kind(command), True, header[1], command, start, output_end, cleaned_up)
    # The last attempt ran no command, or the paste leaves its commands out.
    shows_output = text.find(b"\n[INFO] [std", last_header) >= 0
    kind, verb = (None, None) if shows_output else ("prepare", header[1])
    return Step(kind, True, verb, b"", last_header, len(text), cleaned_up=False)


def _last_command(text: bytes) -> tuple[int, bytes, int, bool]:
    position = output_end = len(text)
    cleaned_up = False
    while (position := text.rfind(_COMMAND, 0, position)) >= 0:
        line_end = text.find(b"\n", position + 1)
        command = text[position + len(_COMMAND) : line_end if line_end >= 0 else None]
        if not command.startswith((b" `", b": ")):
            continue
        chore = _DOCKER_CHORE.match(command)
        if chore is None:
            return position, command, output_end, cleaned_up
        cleaned_up = cleaned_up or chore["verb"] != b"start"
        if chore["verb"] == b"rm":
            output_end = position
    return 0, b"", output_end, cleaned_up


def _cargo_verb(command: bytes) -> bytes | None:
    verbs: list[bytes] = _CARGO_VERB.findall(command)
    return verbs[-1] if verbs else None


def _kind(command: bytes) -> StepKind | None:
    verb = _cargo_verb(command)
    if verb is None:
        # A paste often shortens the long line that creates the container.
        return None if b"docker" in command[:40] and b"sleep" not in command else "prepare"
    if verb in _PREPARING:
        return "prepare"
    return "test" if verb == b"test" and b"--no-run" not in command else "compile"
