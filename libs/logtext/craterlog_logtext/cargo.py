"""How cargo words its progress, and how it names packages in messages and paths."""

import re
from typing import NamedTuple

BUILDING = rb"(?:Compiling|Checking|Documenting)"
# Work that says nothing about the build, and differs with the state of the agent's caches.
FETCHING = rb"(?:Updating|Downloading|Downloaded|Locking|Adding|Blocking)"
STATUS = (
    rb"(?:%b|%b|Finished|Running|Fresh|Dirty|Building|Fixed|Migrating|Generated|Installing"
    rb"|Executable) " % (BUILDING, FETCHING)
)
# Cargo aligns its verbs to column 12, and indents those of a cargo that a build script runs.
PROGRESS = rb"(?= *+[A-Z])(?=[ A-Za-z]{11}[a-z] ) *+" + STATUS
RELEASE = rb"[\w-]{1,64}+ v\d[\w.+-]{0,55}+"

_NAMED = re.compile(f" +(?:Downloaded|{BUILDING.decode()}|Fresh) ([\\w-]+) v(\\S+)")
_VERSION = r"\d+\.\d+\.\d+[\w.+-]{0,100}"
_DEPENDENCY_FOLDER = re.compile(
    rf"/registry/src/[^/\s]{{1,200}}/(?P<name>[\w-]{{1,100}}?)-(?P<version>{_VERSION})/"
    r"|/git/checkouts/(?:(?P<repository>[\w.-]{1,100})-[0-9a-f]{2,16}/"
    r"(?:\w{1,40}/(?:(?!src/)[\w.-]{1,100}/){0,4}?(?P<member>(?!src/)[\w-]{1,100})/src/)?)?"
    r"|(?:(?:^|/)[\w.-]{0,80}vendor[\w.-]{0,20}|/third_party/rust)/(?P<vendored>[\w-]{1,100})/src/"
    # Cargo shows the workspace's own files by relative paths, so a release's folder is another's.
    rf"|/(?!rustc-)(?P<copied>[\w-]{{1,100}}?)-(?P<copied_version>{_VERSION})/src/(?=[\w/-]{{1,200}}\.rs)"
)
_SEPARATOR = re.compile(r"\\+|//+")
_STANDARD_LIBRARY = re.compile(
    r"(?:^|/rustc/\w+/|/rustlib/src/rust/|/checkout/|/rustc-[\w.-]+-src/)"
    r"(?:library/(?:core|std|alloc|proc_macro|test|stdarch|portable-simd)"
    r"|(?:src/)?lib(?:core|std|alloc))/"
)
_WORKSPACE_FILE = re.compile(r"(?:src|tests|examples|benches)[/\\]|build\.rs")


class Package(NamedTuple):
    name: str
    version: str | None = None


class DependencyFolder(NamedTuple):
    """Where cargo keeps a dependency's source: its cache, a checkout or a vendored copy."""

    package: Package | None
    likely_name: str | None
    """For a checkout: the folder of the package, or of the repository. Either may be misleading."""


def package_in(progress: str) -> Package | None:
    """The package that a line of cargo's progress is about."""
    named = _NAMED.match(progress)
    return named and Package(named[1], named[2])


def packages_in(text: bytes) -> set[Package]:
    """The packages of all the lines of progress in this text."""
    return {Package(*named) for named in re.findall(f"\n{_NAMED.pattern}", text.decode())}


def dependency_folders(text: str) -> list[DependencyFolder]:
    """Those that the paths in this text lie in."""
    folders = []
    for found in _DEPENDENCY_FOLDER.finditer(_SEPARATOR.sub("/", text)):
        name = found["name"] or found["vendored"] or found["copied"]
        package = Package(name, found["version"] or found["copied_version"]) if name else None
        folders.append(DependencyFolder(package, found["member"] or found["repository"]))
    return folders


def dependency_folder(path: str) -> DependencyFolder | None:
    return next(iter(dependency_folders(path)), None)


def in_standard_library(path: str) -> bool:
    return _STANDARD_LIBRARY.search(path.replace("\\", "/")) is not None


def in_workspace(path: str) -> bool:
    """Whether the path is plainly one of the root package's. Cargo shows those as relative."""
    return _WORKSPACE_FILE.match(path) is not None
