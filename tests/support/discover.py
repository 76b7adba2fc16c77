"""The requests that OpenSearch Dashboards makes of saved objects, for want of Dashboards itself."""

import json
import re
from pathlib import Path

_SPECIAL = r'\\():<>"*{}'
_QUOTED = re.compile(r'"((?:\\[\\"trn]|[^"])*)"', re.DOTALL)
_BARE = re.compile(rf"(?:\\[{_SPECIAL}]|\*|(?!\s+(?:and|or)\s)[^{_SPECIAL}])+", re.I | re.DOTALL)
_RANGES = {"<=": "lte", ">=": "gte", "<": "lt", ">": "gt"}
_ESCAPES = {"t": "\t", "r": "\r", "n": "\n"}


class Dql:
    """Parses DQL into `.dsl`, and notes the `.fields` that it names."""

    def __init__(self, text):
        self._text, self._at, self.fields = text, 0, set()
        self.dsl = self._alternatives(None) if text.strip() else {"match_all": {}}
        assert not text[self._at :].strip(), f"DQL stops at {self._at} in {text!r}"

    def _take(self, pattern):
        if match := re.compile(pattern, re.I).match(self._text, self._at):
            self._at = match.end()
        return match

    def _alternatives(self, field):
        parts = [self._conjunction(field)]
        while self._take(r"\s+or\s+"):
            parts.append(self._conjunction(field))
        return {"bool": {"should": parts, "minimum_should_match": 1}}

    def _conjunction(self, field):
        parts = [self._negation(field)]
        while self._take(r"\s+and\s+"):
            parts.append(self._negation(field))
        return {"bool": {"filter": parts}}

    def _negation(self, field):
        if self._take(r"not\s+"):
            return {"bool": {"must_not": self._operand(field)}}
        return self._operand(field)

    def _operand(self, field):
        if self._take(r"\(\s*"):
            inner = self._alternatives(field)
            assert self._take(r"\s*\)")
            return inner
        text, how = self._literal()
        if field is None and (sign := self._take(r"\s*(:|<=|>=|<|>)\s*")):
            self.fields.add(text)
            if sign[1] == ":":
                return self._operand(text)
            return {"range": {text: {_RANGES[sign[1]]: self._literal()[0]}}}
        if how == "wildcard":
            if field and text == "*":
                return {"exists": {"field": field}}
            return {"query_string": {"query": text} | ({"fields": [field]} if field else {})}
        if field is None:
            return {"multi_match": {"type": how, "query": text, "lenient": True}}
        return {"match_phrase" if how == "phrase" else "match": {field: text}}

    def _literal(self):
        if quoted := self._take(_QUOTED.pattern):
            return re.sub(r'\\([\\"trn])', lambda m: _ESCAPES.get(m[1], m[1]), quoted[1]), "phrase"
        pieces = re.findall(r"\\.|.", self._take(_BARE.pattern)[0].strip(), re.DOTALL)
        if "*" not in pieces:
            return "".join(piece[-1] for piece in pieces), "best_fields"
        lucene = re.compile(r'[-+=&|><!(){}[\]^"~*?:\\/]')
        return "".join(p if p == "*" else lucene.sub(r"\\\g<0>", p[-1]) for p in pieces), "wildcard"


def query_of(saved):
    source = json.loads(saved["attributes"]["kibanaSavedObjectMeta"]["searchSourceJSON"])
    return source["query"]["query"]


def recipes_for(pattern):
    """The queries in the manual's table for this index pattern."""
    manual = (Path(__file__).parents[2] / "docs/dashboards.md").read_text()
    table = manual.partition(f"| in `PREFIX-{pattern}` |")[2].partition("\n\n")[0]
    return re.findall(r"^\|[^|`]*\? \| `(.+?)` \|", table, re.MULTILINE)


def on_pattern(objects, pattern):
    """An index pattern, and the searches and charts that read it."""
    return [
        saved
        for saved in objects
        for read in [saved, *saved["references"]][-1:]
        if read["type"] == "index-pattern" and read["id"].endswith(pattern)
    ]


class Dashboards:
    """Runs the saved objects of one index pattern against a store's cluster."""

    def __init__(self, client, objects, pattern="builds"):
        self._client = client
        self.objects = {saved["id"]: saved for saved in on_pattern(objects, pattern)}
        (self.pattern,) = (
            saved["attributes"]
            for saved in self.objects.values()
            if saved["type"] == "index-pattern"
        )
        self.fields = {field["name"]: field for field in json.loads(self.pattern["fields"])}

    def discover(self, dql, start="now-100y", end="now+100y", sort=None):
        """A page of 500 hits, with highlighting on all fields."""
        time_field = self.pattern["timeFieldName"]
        field, order = sort or (time_field, "desc")
        dates = [name for name, field in self.fields.items() if field["type"] == "date"]
        body = {
            "version": True,
            "size": 500,
            "sort": [{field: {"order": order, "unmapped_type": "boolean"}}],
            "aggs": {"2": {"date_histogram": {"field": time_field, "fixed_interval": "12h", "min_doc_count": 1}}},
            "stored_fields": ["*"],
            "script_fields": {},
            "docvalue_fields": [{"field": name, "format": "date_time"} for name in dates],
            "_source": {"excludes": [f["value"] for f in json.loads(self.pattern["sourceFilters"])]},
            "highlight": {"pre_tags": ["@h@"], "post_tags": ["@/h@"], "fields": {"*": {}}, "fragment_size": 2**31 - 1},
        }  # fmt: skip
        return self._search(body, dql, start, end)["hits"]

    def open_search(self, object_id):
        saved = self.objects[object_id]
        return self.discover(query_of(saved), sort=saved["attributes"]["sort"][0])

    def draw(self, object_id, picked=""):
        """A chart's data: for each path of bucket keys, the count and then any other metrics."""
        saved = self.objects[object_id]
        aggs = json.loads(saved["attributes"]["visState"])["aggs"]
        buckets = [agg for agg in aggs if agg["schema"] != "metric"]
        hits = [agg for agg in aggs if agg["type"] == "top_hits"]
        body = {"aggs": {agg["id"]: self._aggregation(agg) for agg in hits}}
        for agg in reversed(buckets):
            body = {"aggs": {agg["id"]: self._aggregation(agg) | body}}
        dql = " and ".join(f"({part})" for part in (query_of(saved), picked) if part)

        def leaves(node, path):
            if len(path) == len(buckets):
                values = [
                    node[a["id"]]["hits"]["hits"][0]["_source"][a["params"]["field"]] for a in hits
                ]
                yield path, (node["doc_count"], *values) if hits else node["doc_count"]
                return
            for bucket in node[buckets[len(path)]["id"]]["buckets"]:
                key = None if bucket["key"] == "__missing__" else bucket["key"]
                yield from leaves(bucket, (*path, key))

        return dict(leaves(self._search(body | {"size": 0}, dql)["aggregations"], ()))

    def choices(self, object_id):
        """What each drop-down list offers."""
        state = json.loads(self.objects[object_id]["attributes"]["visState"])
        aggs = {
            control["label"]: {"terms": {"field": control["fieldName"]}}
            for control in state["params"]["controls"]
        }
        found = self._search({"size": 0, "aggs": aggs}, "")["aggregations"]
        return {label: sorted(b["key"] for b in found[label]["buckets"]) for label in aggs}

    def _aggregation(self, agg):
        params = agg["params"]
        field = {"field": params["field"]}
        if agg["type"] == "terms":
            missing = {"missing": "__missing__"} if params["missingBucket"] else {}
            return {
                "terms": field
                | missing
                | {"size": params["size"], "order": {"_count": params["order"]}}
            }
        if agg["type"] == "date_histogram":
            return {
                "date_histogram": field
                | {"fixed_interval": "1h", "min_doc_count": params["min_doc_count"]}
            }
        assert agg["type"] == "top_hits"
        doc_values = (
            {"docvalue_fields": [field]}
            if self.fields[params["field"]]["readFromDocValues"]
            else {}
        )
        sort = [{params["sortField"]: {"order": params["sortOrder"]}}]
        return {
            "top_hits": doc_values
            | {"_source": params["field"], "size": params["size"], "sort": sort}
        }

    def _search(self, body, dql, start="now-100y", end="now+100y"):
        parsed = Dql(dql)
        assert parsed.fields <= set(self.fields)
        times = {"gte": start, "lte": end, "format": "strict_date_optional_time"}
        query = {
            "bool": {"filter": [parsed.dsl, {"range": {self.pattern["timeFieldName"]: times}}]}
        }
        path = f"/{self.pattern['title']}/_search"
        reply = self._client.call("POST", path, body | {"query": query, "track_total_hits": True})
        assert reply["_shards"]["failed"] == 0, reply["_shards"]
        return reply
