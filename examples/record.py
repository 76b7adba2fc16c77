"""Builds the crates in `crates/` with real cargo, and writes the demo's logs in crater's framing.

Usage: unshare --map-root-user --mount python examples/record.py [EXPERIMENT...]
"""

import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

HERE = Path(__file__).parent
TOOLCHAINS = {
    "demo-1": ("1.95.0", "nightly"),
    "demo-2": ("1.95.0", "nightly"),
    "demo-3": ("1.95.0", "1.96.0"),
}
STEPS = (
    "build --frozen --message-format=json",
    "test --frozen --no-run --message-format=json",
    "test --frozen",
)
CARGO_HOME = "/opt/rustwide/cargo-home"
VENDORED = '[source.crates-io]\nreplace-with = "own"\n[source.own]\ndirectory = "{}/registry"\n'

RETRY_LISTS = {
    "demo-2": "boxwood doormat hedgerow ledger parterre sundial topiary trapdoor vintage",
    "demo-3": "boxwood hedgerow parterre topiary trapdoor vintage",
}
# The accidents, which all happen on the end side.
FULL_DISKS = {"demo-1": ("ledger", "sundial", "topiary"), "demo-3": ("topiary",)}
LOST_KEY = ("demo-1", "doormat")


def toolchain_name(toolchain: str) -> str:
    about = subprocess.check_output(["rustc", f"+{toolchain}", "-vV"], text=True)
    commit = re.findall(r"commit-hash: (\w+)", about)[0]
    return f"master#{commit}" if toolchain == "nightly" else toolchain


def running(*words: str) -> str:
    quoted = " ".join(map(json.dumps, words))
    return f"[INFO] running `Command {{ std: {quoted}, kill_on_drop: false }}`"


def sandboxed(folder: str, command: list[str], output: list[str]) -> list[str]:
    container = hashlib.sha256(repr((folder, command, output)).encode()).hexdigest()
    options = ["-v", f"{folder}/target:/opt/rustwide/target:rw,Z"]
    options += ["-v", f"{folder}/source:/opt/rustwide/workdir:ro,Z", "-w", "/opt/rustwide/workdir"]
    options += ["-m", "1610612736", "--user", "0:0", "--network", "none"]
    return [
        running("docker", "create", *options, "registry.example/build-env:demo", *command),
        f"[INFO] [stdout] {container}",
        running("docker", "start", "-a", container),
        *output,
        running("docker", "inspect", container),
        running("docker", "rm", "-f", container),
        f"[INFO] [stdout] {container}",
    ]


def cargo(scratch: Path, toolchain: str, step: str) -> tuple[bool, list[str]]:
    """Whether the step passed, and its output as crater logs it."""
    variables = {"CARGO_TARGET_DIR": f"{scratch}/target", "TMPDIR": f"{scratch}/tmp"}
    variables |= {"RUSTFLAGS": "--cap-lints=warn", "CARGO_INCREMENTAL": "0", "RUSTC_ICE": "0"}
    lines: list[str] = []

    def log(stream: str, pipe: Iterable[str]) -> None:
        for line in pipe:
            if stream == "stdout" and line.startswith("{"):
                message = json.loads(line).get("message")
                printed = message["rendered"].split("\n") if message else []
            else:
                printed = [line.removesuffix("\n")]
            lines.extend([f"[INFO] [{stream}] {text}" for text in printed])

    with (
        subprocess.Popen(
            ["cargo", f"+{toolchain}", *step.split()],
            cwd=scratch / "builds/workdir",
            env=os.environ | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        ) as process,
        ThreadPoolExecutor() as readers,
    ):
        list(readers.map(log, ("stdout", "stderr"), (process.stdout, process.stderr)))
    return process.returncode == 0, lines


def lay_out(scratch: Path, crate: str) -> None:
    for source, copy in ((crate, "builds/workdir"), ("boxwood", "registry/boxwood-1.2.0")):
        shutil.copytree(HERE / "crates" / source, scratch / copy)
        shutil.copy(HERE / "crates/detect_nightly.rs", (scratch / copy).parent)
    (scratch / "registry/boxwood-1.2.0/.cargo-checksum.json").write_text('{"files": {}}')
    for folder in ("builds/workdir/.cargo", "target", "tmp"):
        (scratch / folder).mkdir()
    (scratch / "builds/workdir/.cargo/config.toml").write_text(VENDORED.format(scratch))


def build(experiment: str, crate: str, version: str, side: int) -> tuple[str, str]:
    """Crater's result, and the log."""
    toolchain = TOOLCHAINS[experiment][side]
    name = toolchain_name(toolchain)
    folder = f"/workspace/builds/worker-{len(crate) % 8}-tc{side + 1}"
    call = [f"{CARGO_HOME}/bin/cargo", f"+{name.removeprefix('master#')}"]
    full_disk = side == 1 and crate in FULL_DISKS.get(experiment, ())
    lines = [
        f"[INFO] fetching crate {crate} {version}...",
        f"[INFO] testing {crate}-{version} against {name} for {experiment}",
        f"[INFO] extracting crate {crate} {version} into {folder}/source",
        running(*call, "generate-lockfile", "--manifest-path", "Cargo.toml"),
    ]
    result = "test-pass"
    with tempfile.TemporaryDirectory() as scratch_name:
        scratch = Path(scratch_name)
        lay_out(scratch, crate)
        if side == 0 or (experiment, crate) != LOST_KEY:
            (scratch / "tmp/doormat-key").touch()
        lines += cargo(scratch, toolchain, "generate-lockfile")[1]
        if full_disk:
            subprocess.check_call(
                ["mount", "-t", "tmpfs", "-o", "size=8k", "-", scratch / "target"]
            )
        for step in STEPS:
            passed, output = cargo(scratch, toolchain, step)
            lines += sandboxed(folder, call + step.split(), output)
            if not passed:
                result = "test-fail" if step == STEPS[-1] else "build-fail"
                break
        if full_disk:
            subprocess.check_call(["umount", scratch / "target"])
    return result, in_sandbox_paths("\n".join(lines) + "\n", scratch)


def in_sandbox_paths(log: str, scratch: Path) -> str:
    for real, shown in {
        scratch / "builds": "/opt/rustwide",
        scratch / "registry": f"{CARGO_HOME}/registry/src/registry.example",
        scratch: "/opt/rustwide",
        os.environ.get("RUSTUP_HOME", Path.home() / ".rustup"): "/opt/rustwide/rustup-home",
    }.items():
        log = log.replace(str(real), shown)
    return log


def comparison(results: list[str], end_log: str) -> str:
    start, end = map(("build-fail", "test-fail", "test-pass").index, results)
    if end < start:
        return "spurious-regressed" if "No space left" in end_log else "regressed"
    return "fixed" if end > start else results[0]


def record(experiment: str, crates: list[str]) -> None:
    shutil.rmtree(HERE / experiment, ignore_errors=True)
    for crate in crates:
        manifest = tomllib.loads((HERE / "crates" / crate / "Cargo.toml").read_text())
        version = manifest["package"]["version"]
        results, logs = zip(
            *(build(experiment, crate, version, side) for side in (0, 1)), strict=True
        )
        folder = HERE / experiment / comparison(list(results), logs[1]) / "reg" / crate / version
        folder.mkdir(parents=True)
        for toolchain, log in zip(TOOLCHAINS[experiment], logs, strict=True):
            (folder / f"{toolchain_name(toolchain)}.txt").write_text(log)


if __name__ == "__main__":
    every_crate = sorted(path.parent.name for path in HERE.glob("crates/*/Cargo.toml"))
    for wanted in sys.argv[1:] or TOOLCHAINS:
        record(wanted, RETRY_LISTS.get(wanted, "").split() or every_crate)
