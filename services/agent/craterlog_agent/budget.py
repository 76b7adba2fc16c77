"""Bounds the memory that several threads hold between them."""

import threading


class Budget:
    """A semaphore that counts bytes."""

    def __init__(self, max_bytes: int) -> None:
        self._free_bytes = max_bytes
        self._changed = threading.Condition()

    def take(self, size_bytes: int, wait_s: float | None = 0) -> bool:
        with self._changed:
            if not self._changed.wait_for(lambda: self._free_bytes >= size_bytes, wait_s):
                return False
            self._free_bytes -= size_bytes
            return True

    def overdraw(self, size_bytes: int) -> None:
        """Takes bytes that are in use already, whether or not they are free."""
        self.give_back(-size_bytes)

    def give_back(self, size_bytes: int) -> None:
        with self._changed:
            self._free_bytes += size_bytes
            self._changed.notify_all()
