"""Which names are the standard library's, and with which change each one came.

A log does not say that `is_multiple_of` is new and `push` is not, but only a new name can have
broken code that used to build.
"""

import re
from collections import defaultdict
from functools import cache
from pathlib import Path
from typing import NamedTuple

LIST_FILE = Path(__file__).with_name("standard_names.txt")
# Names up to Rust 1.20 are older than nearly all code that is still built.
OLD_UNTIL = 20
# Names from before Rust 1.60 are in such common use that their mere presence shows nothing.
RECENT_FROM = 60

_EVERYDAY = re.compile(
    "Option|Result|Box|Vec|String|Rc|Arc|Cell|RefCell|Mutex|MutexGuard|RwLock|Cow|Ref|RefMut|Pin"
    "|HashMap|HashSet|BTreeMap|BTreeSet|VecDeque|Path|PathBuf|OsStr|OsString|CStr|CString|File"
    "|Duration|Instant|Range|RangeInclusive|Iter|IntoIter|Map|Filter|Chars|Error|ExitCode|OnceCell"
    "|Sender|Receiver|Clone|Copy|Debug|Display|Default|Eq|PartialEq|Ord|PartialOrd|Hash|From|Into"
    "|TryFrom|TryInto|AsRef|AsMut|Borrow|Deref|DerefMut|Drop|Send|Sync|Sized|Fn|FnMut|FnOnce"
    "|Iterator|IntoIterator|Sum|FromIterator|ExactSizeIterator|DoubleEndedIterator|FromStr"
    "|ToString|Read|Write|BufRead|Future|IntoFuture|Try|FromResidual|Termination|Index|IndexMut"
    "|SliceIndex|Add|Sub|Mul|Div|Rem|Neg|Not|AddAssign|SubAssign|MulAssign|DivAssign|BitAnd|BitOr"
    "|BitXor|Shl|Shr"
)
_UNSTABLE = 1000
_MODULE = re.compile(r"(?:core|std|alloc)(?:[/\\]src[/\\]|[/\\]|::)(\w+)")


class Definition(NamedTuple):
    release: int
    """N of Rust 1.N: 0 for an old name, and above any release for an unstable one."""
    feature: str
    """The gate that it came under. One gate is one change, whichever of its names broke a crate."""
    module: str


def is_everyday(name: str) -> bool:
    """Whether the type or trait turns up in the mistakes that any package makes."""
    return _EVERYDAY.fullmatch(name) is not None


def first_definition(name: str, place: str = "") -> Definition | None:
    """The earliest one of this name, in the module of a path or file if that has one."""
    definitions = _definitions().get(name, [])
    module = _MODULE.search(place)
    there = [one for one in definitions if module and one.module == module[1]]
    return min(there or definitions, default=None)


def first_new_definition(name: str) -> Definition | None:
    """As `first_definition`, for a name that is known to have collided with something."""
    return min((one for one in _definitions().get(name, []) if one.release), default=None)


@cache
def _definitions() -> dict[str, list[Definition]]:
    definitions = defaultdict(list)
    for line in LIST_FILE.read_text().splitlines()[1:]:
        module, release, feature, *names = line.split()
        definition = Definition(_UNSTABLE if release == "-" else int(release), feature, module)
        for name in names:
            definitions[name].append(definition)
    return dict(definitions)
