"""OpenSearch nodes from conda-forge. That build has no plugins, so no security."""

import os
import re
import shutil
from collections.abc import Mapping
from contextlib import closing
from http.client import HTTPConnection, HTTPException

from scripts.servers.cache import conda_environment
from scripts.servers.process import FRUGAL_JVM, HOST, Server, free_port
from scripts.servers.versions import Versions, chosen_versions

_WRITES_INTO_INSTALLATION = re.compile(r".*(Xlog:gc|HeapDump|ErrorFile).*\n")


class OpenSearchNode(Server):
    """A node at `url`. `settings` are added to its `opensearch.yml`."""

    def __init__(
        self,
        settings: Mapping[str, str] | None = None,
        *,
        frugal: bool = True,
        versions: Versions | None = None,
    ) -> None:
        super().__init__("opensearch")
        self._versions = versions or chosen_versions()
        self.user = "nobody" if os.geteuid() == 0 else None
        self.port = free_port()
        self.url = f"http://{HOST}:{self.port}"
        self.jvm_options = [*FRUGAL_JVM] if frugal else []
        self.settings = {
            "discovery.type": "single-node",
            "network.host": HOST,
            "http.port": str(self.port),
            "transport.port": str(free_port()),
            "path.data": str(self.folder / "data"),
            "path.logs": str(self.folder / "logs"),
            # The watermarks are percentages, which a laptop passes with many gigabytes to spare.
            "cluster.routing.allocation.disk.threshold_enabled": "false",
            **(settings or {}),
        }

    def prepare(self) -> tuple[list[str], dict[str, str]]:
        """Write a configuration that keeps all of the node's files in its own folder."""
        environment = conda_environment("opensearch", f"opensearch={self._versions.opensearch}")
        java = environment
        if self._versions.opensearch_java:
            java = conda_environment("java", f"openjdk={self._versions.opensearch_java}")
        home, config = environment / "libexec" / "opensearch", self.folder / "config"
        for folder in (home / "plugins", config, self.folder / "tmp"):
            folder.mkdir(exist_ok=True)
        shutil.copy(home / "config" / "log4j2.properties", config)
        options = (home / "config" / "jvm.options").read_text()
        (config / "jvm.options").write_text(_WRITES_INTO_INSTALLATION.sub("", options))
        lines = (f"{name}: {value}\n" for name, value in self.settings.items())
        (config / "opensearch.yml").write_text("".join(lines))
        return [str(home / "bin" / "opensearch")], {
            "OPENSEARCH_JAVA_HOME": str(java / "lib" / "jvm"),
            "OPENSEARCH_JAVA_OPTS": " ".join(self.jvm_options),
            "OPENSEARCH_PATH_CONF": str(config),
            "OPENSEARCH_TMPDIR": str(self.folder / "tmp"),
        }

    def answers(self) -> bool:
        """Say whether every primary shard is available."""
        try:
            with closing(HTTPConnection(HOST, self.port, timeout=10)) as connection:
                connection.request("GET", "/_cluster/health?wait_for_status=yellow&timeout=1s")
                return connection.getresponse().status == 200
        except (OSError, HTTPException):
            return False


def opensearch_cluster(size: int) -> list[OpenSearchNode]:
    """Return nodes that form one cluster, not yet started: pass them to `running`."""
    nodes = [OpenSearchNode({"node.name": f"node-{number}"}) for number in range(size)]
    if size > 1:
        seeds = ",".join(f"{HOST}:{node.settings['transport.port']}" for node in nodes)
        names = ",".join(node.settings["node.name"] for node in nodes)
        for node in nodes:
            del node.settings["discovery.type"]
            node.settings["discovery.seed_hosts"] = seeds
            node.settings["cluster.initial_cluster_manager_nodes"] = names
            node.jvm_options += ["-Xms512m", "-Xmx512m"]
    return nodes
