"""The image's steps and a pod's container, run by bubblewrap where there is no engine.

This machine's /usr and Python stand in for the base image. There is no network of the pod's own:
each gets a loopback address, and listens there on the ports that its manifest names.
"""

import json
import os
import random
import shutil
import signal
import subprocess
import sys
from functools import cache
from pathlib import Path

import httpx

from scripts.servers.cache import UnavailableError, conda_environment
from tests.support.cli import wait_until
from tests.support.kubernetes import DEPLOY, ROOT, run

_BASE = ["/usr", "/bin", "/lib", "/lib64", "/etc/ssl", "/etc/hosts", "/etc/resolv.conf"]
_BASE += ["/etc/ld.so.cache", "/etc/pip.conf", sys.base_prefix]


@cache
def _bubblewrap():
    if sys.platform != "linux":
        raise UnavailableError("bubblewrap needs Linux")
    program = str(conda_environment("bubblewrap", "bubblewrap") / "bin/bwrap")
    trial = subprocess.run([program, "--ro-bind", "/", "/", "true"], capture_output=True, text=True)
    if trial.returncode:
        raise UnavailableError(trial.stderr)
    return program


def _sandbox(mounts):
    """Starts a command line. `mounts` are (folder, path inside, writable); all else is read-only."""
    command = [_bubblewrap(), "--unshare-pid", "--as-pid-1", "--proc", "/proc", "--dev", "/dev"]
    for folder, path, writable in [*((path, path, False) for path in _BASE), *mounts]:
        command += ["--dir", str(Path(path).parent)]
        command += ["--bind" if writable else "--ro-bind-try", str(folder), path]
    return [*command, "--remount-ro", "/"]


class Image:
    """Follows deploy/Dockerfile, and fails at an instruction that it would not follow faithfully."""

    def __init__(self, folder):
        self.files, self.variables = folder / "opt", {}
        source, scratch = folder / "src", folder / "tmp"
        for made in (self.files, source, scratch):
            made.mkdir()
        mounts = [(self.files, "/opt/craterlog", True), (source, "/src", True)]
        builder = [*_sandbox([*mounts, (scratch, "/tmp", True)]), "--chdir", "/src"]
        variables = os.environ | {"PATH": f"{sys.base_prefix}/bin:/usr/bin:/bin", "TMPDIR": "/tmp"}
        for line in (DEPLOY / "Dockerfile").read_text().splitlines():
            match line.split(maxsplit=1):
                case ["COPY", ". ."]:
                    _copy_context(source)
                case ["RUN", script]:
                    run(*builder, "sh", "-c", script, env=variables, umask=0o022)
                case ["ENV", setting]:
                    self.variables.update([setting.split("=", 1)])
                case ["USER", user]:
                    self.user = user
                case ["ENTRYPOINT", words]:
                    self.entrypoint = json.loads(words)
                case ["COPY", "--from=build /opt/craterlog /opt/craterlog"] | ["WORKDIR", "/src"]:
                    pass  # the mounts do it
                case [] | ["#" | "ARG" | "FROM" | "CMD", *_]:
                    pass
                case _:
                    raise AssertionError(f"cannot follow {line}")


def _copy_context(target):
    for line in (DEPLOY / "Dockerfile.dockerignore").read_text().splitlines():
        if line.startswith("!") and (path := ROOT / line[1:]).is_dir():
            shutil.copytree(path, target / path.name, ignore=shutil.ignore_patterns("__pycache__"))
        elif line.startswith("!"):
            shutil.copy(path, target)


class Container:
    """Our container of one workload, with what the manifests give it and nothing else.

    `provided` holds, by name, the Secrets and ConfigMaps that an operator makes. `addresses`
    replaces the values that name other servers.
    """

    def __init__(self, image, manifests, name, folder, provided, addresses):
        pod, self.spec = manifests.our_containers()[name]
        self.pod, self.log, self.process = pod["spec"], folder / f"{name}.log", None
        self.ip = "127." + ".".join(str(random.SystemRandom().randint(1, 254)) for _ in range(3))
        sources = {k: v["data"] for k, v in manifests.of_kind("ConfigMap").items()} | provided

        def local(value):
            listening = value.replace("127.0.0.1:", "0.0.0.0:").replace("0.0.0.0", self.ip)
            return addresses.get(value, listening)

        self.variables = image.variables | self._variables(sources, local)
        self.command = [*image.entrypoint, *map(local, self.spec["args"])]
        security = self.pod["securityContext"] | self.spec["securityContext"]
        assert "command" not in self.spec
        assert security["readOnlyRootFilesystem"]
        user, group = str(security["runAsUser"]), str(security["runAsGroup"])
        assert f"{user}:{group}" == image.user
        mounts = [
            self._mount(mount, folder, sources) for mount in self.spec.get("volumeMounts", [])
        ]
        self._enter = _sandbox([(image.files, "/opt/craterlog", False), *mounts])
        if os.geteuid() == 0:
            self._enter += ["setpriv", "--reuid", user, "--regid", group, "--clear-groups"]
            self._enter += ["--no-new-privs", "--bounding-set=-all"]
        else:
            self._enter += ["--unshare-user", "--uid", user, "--gid", group]

    def _variables(self, sources, local):
        variables = {}
        for source in self.spec["envFrom"]:
            ((kind, reference),) = source.items()
            name = reference["name"]
            values = sources.get(name, {}) if reference.get("optional") else sources[name]
            variables |= {k: local(v) if kind == "configMapRef" else v for k, v in values.items()}
        for entry in self.spec.get("env", []):
            field = entry["valueFrom"]["fieldRef"]["fieldPath"]
            variables[entry["name"]] = {"spec.nodeName": "node-1"}[field]
        return variables

    def _mount(self, mount, folder, sources):
        target = folder / f"{self.ip}-{mount['name']}"
        target.mkdir()
        target.chmod(0o777)
        for volume in self.pod["volumes"]:
            if volume["name"] == mount["name"]:
                for file, content in sources[volume["configMap"]["name"]].items():
                    (target / file).write_text(content)
                    (target / file).chmod(0o644)
        return target, mount["mountPath"], not mount.get("readOnly")

    def start(self):
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                [*self._enter, *self.command],
                env=self.variables,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def execute(self, *command):
        """As `kubectl exec`."""
        options = {"env": self.variables, "capture_output": True, "text": True, "timeout": 300}
        return subprocess.run([*self._enter, *command], **options)

    def get(self, port_name, path, **options):
        """The response, or None while the port is not yet open. Fails if the process is gone."""
        assert self.process.poll() is None, self.log.read_text()
        (port,) = (one["containerPort"] for one in self.spec["ports"] if one["name"] == port_name)
        try:
            url = f"http://{self.ip}:{port}{path}"
            return httpx.get(url, timeout=60, trust_env=False, verify=False, **options)
        except httpx.TransportError:
            return None

    def wait(self):
        """Until a job has succeeded, or a service has passed each of its probes."""
        probes = [self.spec[key]["httpGet"] for key in self.spec if key.endswith("Probe")]
        if not probes:
            assert self.process.wait(300) == 0, self.log.read_text()
        for probe in probes:
            wait_until(lambda p=probe: (got := self.get(p["port"], p["path"])) and got.is_success)

    def terminate(self):
        """Signals the container's process 1, as the kubelet does."""
        pid = self.process.pid
        os.kill(int(Path(f"/proc/{pid}/task/{pid}/children").read_text()), signal.SIGTERM)

    def kill(self):
        if self.process and self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
