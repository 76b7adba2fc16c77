"""The rule is in `craterlog_core.verdicts`."""

from craterlog_core.verdicts import EXHAUSTION as EXHAUSTION
