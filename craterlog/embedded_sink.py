"""Takes an agent's chunks straight to the store, for when there is no Kafka."""

from collections.abc import Iterable

import structlog

from craterlog_classify.classifier import Classifier
from craterlog_core.records import BuildEvent, ClassifiedBuild, LogChunk, now, precedence, to_millis
from craterlog_ingest.assembler import Assembler
from craterlog_ingest.streams import Output
from craterlog_store.interface import Store

_MAX_PENDING_BYTES = 16 * 1024 * 1024


class EmbeddedSink:
    """A ChunkSink. A build is durable after the flush that follows its last chunk."""

    def __init__(self, store: Store, classifier: Classifier) -> None:
        self._store = store
        self._classifier = classifier
        self._assembler = Assembler()
        # Kept through a failed write, because the assembler drops chunks that are sent again.
        self._pending: dict[str, ClassifiedBuild] = {}

    def send(self, chunk: LogChunk) -> None:
        self._take(self._assembler.add(chunk, to_millis(now())))
        if sum(len(build.log) for build in self._pending.values()) > _MAX_PENDING_BYTES:
            self.flush()

    def flush(self) -> None:
        self._take(self._assembler.tick(to_millis(now())))
        if self._pending:
            for build_id, reason in self._store.put(self._pending.values()):
                structlog.get_logger().error(
                    "the store refused a build", id=build_id, reason=reason
                )
            self._pending.clear()

    def close(self) -> None:
        """Stores the builds that are still open as cut off, and closes the store."""
        with self._store:
            self._take(self._assembler.finish())
            self.flush()

    def _take(self, outputs: Iterable[Output]) -> None:
        for output in outputs:
            if isinstance(output, BuildEvent):
                build = self._classifier.classify(output)
                held = self._pending.get(build.id)
                if held is None or precedence(build) >= precedence(held.build):
                    self._pending[build.id] = ClassifiedBuild(build, output.log)
            else:
                structlog.get_logger().warning("a chunk joined no build", reason=output.reason)
