"""Titles and fingerprints: which failures one fix, or one bug report, would cover."""

import hashlib
import re
from collections.abc import Mapping, Sequence

from craterlog_classify.libtest import FailedTest
from craterlog_classify.passages import Passage
from craterlog_classify.rules import FIELD, Rule
from craterlog_logtext.normalise import normalise, template, without_positions

# Raise this when equal failures get another fingerprint than before.
FINGERPRINT_VERSION = 1
TITLE_CHARS = 160

_OPTIONAL = re.compile(r"\[([^\[\]{]*\{[^\[\]]*)\]")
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
_PANIC_FRAME = re.compile(
    r"^(?:cargo:warning=|thread '.{0,200}?' panicked at ')|', \S+\.rs:[\d:]+$"
)
_QUOTED = re.compile(r"`([^`]{1,200})`")
# A name from the standard library is the same in every crate, so it does tell failures apart.
_STANDARD = re.compile(
    r"(?:std|core|alloc|proc_macro)::[\w:]+|(?:Box|Vec|Option|Result|Rc|Arc|Cow)<[_, ]+>"
)
_DUMP = re.compile(r"[({\[<]|\b\w+::")
_SHARED_CODE = re.compile(r"(?:^|/)(?:library|lib(?:core|std|alloc))/|/registry/src/")
_FILESYSTEMS = (
    ("docker", re.compile(rb"/docker/|containerd|overlay|from daemon|sandbox (?:container|image)")),
    ("tmp", re.compile(rb"(?<![\w.])/(?:var/)?tmp\b|\\Temp\\")),
    ("workspace", re.compile(rb"/workspace|/opt/(?:rustwide|crater)|[/\\]target[/\\]|cargo-home")),
)
STORAGE = {
    "docker": "Docker's storage",
    "tmp": "The temporary folder",
    "workspace": "The workspace's disk",
    "unknown": "A disk",
}


def bare_message(line: str) -> str:
    """A line without the frame that cargo or an old panic handler put around it."""
    return _PANIC_FRAME.sub("", line)


def fill(text: str, fields: Mapping[str, str]) -> str:
    """Replace each `{field}` or `{field|fallback}`; drop a [part] whose field is empty."""

    def value(names: str) -> str:
        return next(filter(None, map(fields.get, names.split("|"))), "")

    def optional(part: re.Match[str]) -> str:
        return part[1] if all(map(value, FIELD.findall(part[1]))) else ""

    return FIELD.sub(lambda field: value(field[1]), _OPTIONAL.sub(optional, text))


def title(rule: Rule, fields: Mapping[str, str]) -> str:
    line = " ".join(normalise(fill(rule.title, fields)).split()) or rule.id
    return line if len(line) <= TITLE_CHARS else line[: TITLE_CHARS - 1] + "…"


def fingerprint(rule: Rule, fields: Mapping[str, str]) -> str:
    """A hash of the cause and the rule's `group`, by default its id and its title's fields."""
    group = rule.group
    if group is None:
        group = " ".join([rule.id, *sorted({field[0] for field in FIELD.finditer(rule.title)})])
    # The linker's `udev` is pkg-config's `libudev`.
    library = fields.get("library", fields.get("package_name", "")).lower().removeprefix("lib")
    location = fields.get("location", "").replace("\\", "/")
    same = {"message": fields["shape"], "library": library, "location": location}
    key = fill(group, {**fields, **same})
    stable = normalise(without_positions(f"{rule.cause}\0{key}"))
    return f"v{FINGERPRINT_VERSION}-{hashlib.sha256(stable.encode()).hexdigest()[:16]}"


def ice_shape(message: str) -> str:
    """The words that an ICE's message opens with. The rest is a dump of the crate's own items."""
    shape = template(message)
    return _DUMP.split(shape, maxsplit=1)[0] or shape


def signature(message: str, shape: str, culprit: str | None) -> str:
    """The message's shape, with the culprit where the message alone says too little."""
    if not _says_little(shape):
        return shape
    quoted = _QUOTED.findall(message)
    if quoted and all(_STANDARD.fullmatch(name) for name in quoted):
        return "\0".join([shape, *quoted])
    return f"{shape}\0{culprit or quoted}"


def tests_signature(tests: Sequence[FailedTest]) -> str:
    """What the tests said, and their names unless shared code gave all of them the same reason."""
    shapes = {template(test.message) for test in tests}
    shared = all(_SHARED_CODE.search(test.place) for test in tests)
    if len(shapes) == 1 and shared and not _says_little(shape := min(shapes)):
        return shape
    return repr(sorted((test.name, template(test.message), test.compared) for test in tests))


def full_filesystem(passage: Passage, position: int) -> str:
    """Which file system is full, from the line that says so or the chain of errors above it."""
    texts = [passage.line_at(position)]
    if passage.scope in ("cargo", "agent"):
        texts.append(passage.text[:position].partition(b"process didn't exit")[0])
    for text in texts:
        for name, pattern in _FILESYSTEMS:
            if pattern.search(text):
                return name
    return "unknown" if passage.scope.startswith(("test", "doctest")) else "workspace"


def _says_little(shape: str) -> bool:
    return shape.count(" ") < 2 or _COMMONPLACE.match(shape) is not None
