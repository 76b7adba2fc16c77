"""A request and its reply, read as a call of crater's agent API."""

from contextlib import suppress
from typing import NamedTuple, TypeVar

import msgspec

from craterlog_agent.relay.messages import Reply, Request, decoded
from craterlog_agent.relay.timing import Moment

T = TypeVar("T")

_NAMES = ("config", "next-experiment", "next-crate", "record-progress", "heartbeat", "error")


class _Answer(msgspec.Struct):
    status: str
    result: msgspec.Raw = msgspec.Raw(b"null")
    error: str = ""


class Call(NamedTuple):
    request: Request
    reply: Reply | None
    """None if the server could not be reached."""
    arrived: Moment
    answered: Moment

    @property
    def name(self) -> str:
        path = self.request.target.partition(b"?")[0].decode("latin-1")
        name = path.rpartition("/agent-api/")[2]
        return name if name in _NAMES and self.request.method == b"POST" else "other"

    @property
    def settles_a_result(self) -> bool:
        """Whether this is a result with a good token that the agent will not send again.

        Crater checks the token before it can succeed or fail, but after it has parsed the body.
        So only its own answers prove anything: a 400 or a proxy's 413 can go to anyone.
        """
        if self.name != "record-progress" or self.reply is None:
            return False
        answer = self._answer()
        if self.reply.status == 500:
            return answer.status == "internal-error" and "database is locked" not in answer.error
        return 200 <= self.reply.status < 300 and answer.status not in ("unauthorized", "slow-down")

    def body(self, kind: type[T]) -> T:
        """Raises ValueError."""
        return msgspec.json.decode(decoded(self.request.body, self.request.headers), type=kind)

    def result(self, kind: type[T]) -> T | None:
        """What the server answered, if it succeeded. Raises ValueError."""
        answer = self._answer()
        if answer.status != "success" or bytes(answer.result) == b"null":
            return None
        return msgspec.json.decode(answer.result, type=kind)

    def _answer(self) -> _Answer:
        if self.reply is not None:
            with suppress(ValueError, RecursionError):
                text = decoded(self.reply.body, self.reply.headers)
                return msgspec.json.decode(text, type=_Answer)
        return _Answer("")
