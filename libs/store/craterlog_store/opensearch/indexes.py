"""The template, the indexes that it shapes, and which index each experiment's builds go to."""

from collections.abc import Collection
from typing import Any

from craterlog_core.errors import StoreError
from craterlog_store.interface import Documents
from craterlog_store.opensearch.client import Client
from craterlog_store.opensearch.mapping import BUILD_MAPPINGS, FORMAT, Names

PLACEMENT = "placement"


class Indexes:
    def __init__(
        self, client: Client, names: Names, documents: Documents, max_indexes: int
    ) -> None:
        self._client = client
        self._names = names
        self._documents = documents
        self._max_indexes = max_indexes
        self._up_to_date: set[str] = set()

    def check(self, *, create: bool) -> None:
        """Raises unless the prefix holds a store that this version can use."""
        indexes = self._client.call("GET", f"/{self._names.everything}/_mapping")
        for name, index in indexes.items():
            self._format_of(f"index {name}", index["mappings"])
        if create:
            self.install_template()
            for name in indexes:
                if name.startswith(self._names.builds):
                    self._upgrade(name, indexes[name]["mappings"])
        # The indexes come first, so that a reader needs no right to see templates.
        elif not indexes and not self.has_template():
            raise StoreError(
                f"{self._client.name} has no store with the prefix {self._names.prefix}:"
                " check --prefix, or run `craterlog setup`"
            )

    def has_template(self) -> bool:
        template = self._template()
        return template is not None and self._template_format(template) > 0

    def install_template(self) -> None:
        """One that is there keeps whatever an operator gave it, and gains the fields it lacks."""
        template = self._template()
        if template is None:
            template = self._names.builds_template()
        elif self._template_format(template) < FORMAT:
            template["template"]["mappings"] = _upgraded(template["template"]["mappings"])
        else:
            return
        self._client.call("PUT", f"/_index_template/{self._names.builds}", template)

    def existing(self) -> set[str]:
        return set(self._client.call("GET", f"/{self._names.pattern}/_alias"))

    def is_full(self, existing: set[str]) -> bool:
        return len(existing - {self._names.shared}) >= self._max_indexes

    def prepare(self, experiments: Collection[str | None]) -> dict[str | None, str]:
        """The index for each experiment's builds, made if need be."""
        existing = self.existing()
        chosen = {}
        for experiment in experiments:
            index = chosen[experiment] = self._index_for(experiment, existing)
            if index not in existing:
                self.install_template()
                self._client.create_index(index)
                existing.add(index)
            if index not in self._up_to_date:
                # A strict mapping of an older format would reject a build with a newer field.
                found = self._client.call("GET", f"/{index}/_mapping", expect=[404])
                if found:
                    self._upgrade(index, found[index]["mappings"])
        return chosen

    def drop(self, index: str) -> None:
        self._client.call("DELETE", f"/{index}", expect=[404])

    def _index_for(self, experiment: str | None, existing: set[str]) -> str:
        """The first writer to see an experiment decides, and records it for good.

        Were each to judge the cap for itself, two could put one id into two indexes. The record
        outlives the index, because a writer may be acting on it while the index is dropped.
        """
        if experiment is None:
            return self._names.shared
        own = self._names.own_index(experiment)
        if own in existing:
            return own
        while (placed := self._documents.get(PLACEMENT, own)) is None:
            index = self._names.shared if self.is_full(existing) else own
            if self._documents.swap(PLACEMENT, own, index, None):
                return index
        return str(placed.value)

    def _template(self) -> dict[str, Any] | None:
        found = self._client.call("GET", f"/_index_template/{self._names.builds}", expect=[404])
        return found["index_templates"][0]["index_template"] if found else None

    def _template_format(self, template: dict[str, Any]) -> int:
        mappings = template.get("template", {}).get("mappings", {})
        return self._format_of(f"template {self._names.builds}", mappings)

    def _upgrade(self, index: str, mappings: dict[str, Any]) -> None:
        """A new format only adds fields, so the stored builds stay as they are."""
        if self._format_of(f"index {index}", mappings) < FORMAT:
            self._client.call("PUT", f"/{index}/_mapping", _upgraded(mappings), expect=[404])
        self._up_to_date.add(index)

    def _format_of(self, what: str, mappings: dict[str, Any]) -> int:
        found = mappings.get("_meta", {}).get("craterlog_format")
        if not isinstance(found, int):
            raise StoreError(
                f"{self._client.name}: the {what} is not craterlog's; choose another --prefix"
            )
        if found > FORMAT:
            raise StoreError(
                f"{self._client.name}: the {what} has format {found}, and this craterlog reads"
                f" up to {FORMAT}; upgrade craterlog"
            )
        return found


def _upgraded(mappings: dict[str, Any]) -> dict[str, Any]:
    properties = BUILD_MAPPINGS["properties"] | mappings.get("properties", {})
    return mappings | {"_meta": BUILD_MAPPINGS["_meta"], "properties": properties}
