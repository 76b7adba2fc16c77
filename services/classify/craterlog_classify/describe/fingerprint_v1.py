"""Version 1 of fingerprints, which links, alert rules and marks made with the first release name.

Every failed build gets one beside its current fingerprint, so nothing here may change.
"""

import hashlib
import re
from collections.abc import Mapping, Sequence

from craterlog_classify.describe.finding import Finding
from craterlog_classify.describe.templates import group_key
from craterlog_classify.parse.libtest import FailedTest
from craterlog_logtext.normalise import template

# Messages that any mistake can bring about. They are matched after `template`.
_COMMONPLACE = re.compile(
    r"""(?:error(?:\[\w+\])?: )?(?:"""
    # From the compiler.
    r"mismatched |type annotations needed|the trait bound|cannot find |unresolved (?:import|name)"
    r"|failed to resolve|no (?:method|function|variant|field|associated|rules)|expected |unexpected"
    r"|this (?:function|method|enum|struct) takes|cannot (?:borrow|move|assign)|lifetime may not"
    r"|(?:use|borrow) of (?:partially )?moved|`_` (?:does not live|doesn't impl|is not an? )"
    r"|`_` cannot be s|missing (?:field|lifetime|generics)|not all trait items|non-exhaustive"
    r"|can't find crate|couldn't read|file not found|type mismatch|the (?:method|name) `_`"
    r"|multiple applicable|`_` is ambiguous|evaluation (?:of|panicked)|temporary value"
    r"|environment var|\w+ `_` is private|binary operation|`_` (?:arms|and `_`) have"
    r"|struct `_` has no|can't compare|this file contains an unclosed"
    # From a panic or a process.
    r"|called `_`|assertion|explicit panic|not (?:yet )?implemented|index out of|attempt to "
    r"|internal error: (?:entered|unexpected)|internal compiler error: unexpected|the compiler un"
    r"|command did not execute|error occurred|failed to run custom|Os \{|No such file"
    r"|process didn't exit|signal: |linking with|collect2|\S+ panicked$)"
)
_QUOTED = re.compile(r"`([^`]{1,200})`")
# A name from the standard library is the same in every crate, so it does tell failures apart.
_STANDARD = re.compile(
    r"(?:std|core|alloc|proc_macro)::[\w:]+|(?:Box|Vec|Option|Result|Rc|Arc|Cow)<[_, ]+>"
)
_DUMP = re.compile(r"[({\[<]|\b\w+::")
_SHARED_CODE = re.compile(r"(?:^|/)(?:library|lib(?:core|std|alloc))/|/registry/src/")


def fingerprint(finding: Finding, fields: Mapping[str, str], tests: Sequence[FailedTest]) -> str:
    if tests and finding.rule.cause in ("test-failed", "doctest-failed"):
        signature = _tests_signature(tests)
    else:
        signature = _signature(fields["message"], fields["shape"], finding.culprit.name)
    key = group_key(finding.rule, {**fields, "signature": signature})
    return f"v1-{hashlib.sha256(key.encode()).hexdigest()[:16]}"


def ice_shape(message: str) -> str:
    """The words that an ICE's message opens with. The rest is a dump of the crate's own items."""
    shape = template(message)
    return _DUMP.split(shape, maxsplit=1)[0] or shape


def _signature(message: str, shape: str, culprit: str | None) -> str:
    """The message's shape, with the culprit where the message alone says too little."""
    if not _says_little(shape):
        return shape
    quoted = _QUOTED.findall(message)
    if quoted and all(_STANDARD.fullmatch(name) for name in quoted):
        return "\0".join([shape, *quoted])
    return f"{shape}\0{culprit or quoted}"


def _tests_signature(tests: Sequence[FailedTest]) -> str:
    """What the tests said, and their names unless shared code gave all of them the same reason."""
    shapes = {template(test.message) for test in tests}
    shared = all(_SHARED_CODE.search(test.place) for test in tests)
    if len(shapes) == 1 and shared and not _says_little(shape := min(shapes)):
        return shape
    return repr(sorted((test.name, template(test.message), test.compared) for test in tests))


def _says_little(shape: str) -> bool:
    return shape.count(" ") < 2 or _COMMONPLACE.match(shape) is not None
