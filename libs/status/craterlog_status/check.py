"""One finding about one part of a deployment."""

from collections.abc import Callable
from typing import Any, Literal

from msgspec import Struct

from craterlog_core.errors import CraterlogError, UsageError

State = Literal["ok", "warning", "failing", "skipped"]


class Check(Struct, frozen=True):
    check: str
    state: State
    summary: str
    advice: str | None = None
    facts: dict[str, Any] = {}

    @property
    def failing(self) -> bool:
        return self.state == "failing"


def attempt(name: str, advice: str, ask: Callable[[], Check]) -> Check:
    """A server's failure is a finding. A wrong call is still an error."""
    try:
        return ask()
    except UsageError:
        raise
    except CraterlogError as error:
        return Check(name, "failing", str(error), advice)


def skipped(reason: str, *names: str) -> list[Check]:
    return [Check(name, "skipped", reason) for name in names]
