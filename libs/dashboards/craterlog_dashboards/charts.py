"""What Dashboards calls a `visState`: a chart's type, its aggregations and its looks."""

from typing import Any

from craterlog_store.opensearch.mapping import TIMESTAMP

Json = dict[str, Any]


def top(field: str, label: str, size: int, *, missing: str | None = None) -> Json:
    """The commonest values. With `missing`, builds that have none count under that label."""
    return {
        "type": "terms",
        "params": {
            "field": field,
            "orderBy": "1",
            "order": "desc",
            "size": size,
            "otherBucket": False,
            "otherBucketLabel": "Other",
            "missingBucket": missing is not None,
            "missingBucketLabel": missing or "Missing",
            "customLabel": label,
        },
    }


def latest(field: str, label: str) -> Json:
    """A column with the newest build's value."""
    return {
        "type": "top_hits",
        "schema": "metric",
        "params": {
            "field": field,
            "aggregate": "concat",
            "size": 1,
            "sortField": TIMESTAMP,
            "sortOrder": "desc",
            "customLabel": label,
        },
    }


def table(*columns: Json, unit: str = "Builds") -> Json:
    return {
        "type": "table",
        "aggs": _numbered(unit, *({"schema": "bucket"} | column for column in columns)),
        "params": {
            "perPage": 10,
            "showPartialRows": False,
            "showMetricsAtAllLevels": False,
            "showTotal": False,
            "totalFunc": "sum",
            "percentageCol": "",
        },
    }


def bars(categories: Json, colours: Json, unit: str = "Builds") -> Json:
    """Horizontal, so that long names stay readable."""
    return _stacked("horizontal_bar", categories, colours, unit, sides=("left", "bottom"))


def over_time(colours: Json, unit: str = "Builds") -> Json:
    intervals = {
        "type": "date_histogram",
        "params": {
            "field": TIMESTAMP,
            "useNormalizedOpenSearchInterval": True,
            "scaleMetricValues": False,
            "interval": "auto",
            "drop_partials": False,
            "min_doc_count": 1,
            "extended_bounds": {},
        },
    }
    return _stacked("histogram", intervals, colours, unit, sides=("bottom", "left"))


def picker(**labels: str) -> Json:
    """A drop-down list for each field. The first narrows the choices of the others."""
    first = next(iter(labels))
    options = {"type": "terms", "multiselect": True, "dynamicOptions": True, "size": 50}
    return {
        "type": "input_control_vis",
        "aggs": [],
        "params": {
            "controls": [
                {
                    "id": field,
                    "fieldName": field,
                    "parent": "" if field == first else first,
                    "label": label,
                    "type": "list",
                    "options": options | {"order": "desc"},
                    "indexPatternRefName": f"control_{place}_index_pattern",
                }
                for place, (field, label) in enumerate(labels.items())
            ],
            "updateFiltersOnChange": True,
            "useTimeFilter": False,
            "pinFilters": False,
        },
    }


def _numbered(unit: str, *aggregations: Json) -> list[Json]:
    """The count comes first: it is the "1" that buckets are ordered by and that bars show."""
    count = {"type": "count", "schema": "metric", "params": {"customLabel": unit}}
    return [
        {"id": str(number), "enabled": True} | aggregation
        for number, aggregation in enumerate([count, *aggregations], 1)
    ]


def _stacked(kind: str, categories: Json, colours: Json, unit: str, sides: tuple[str, str]) -> Json:
    labels = {"show": True, "rotate": 0, "filter": True, "truncate": 100}
    axis = {"show": True, "style": {}, "labels": labels}
    category_axis = axis | {
        "id": "CategoryAxis-1",
        "type": "category",
        "position": sides[0],
        # Dropping the labels that crowd suits times, but not names.
        "labels": labels | {"filter": categories["type"] != "terms"},
        "scale": {"type": "linear"},
        "title": {},
    }
    value_axis = axis | {
        "id": "ValueAxis-1",
        "name": "LeftAxis-1",
        "type": "value",
        "position": sides[1],
        "scale": {"type": "linear", "mode": "normal"},
        "title": {"text": unit},
    }
    series = {
        "show": True,
        "type": "histogram",
        "mode": "stacked",
        "data": {"label": unit, "id": "1"},
        "valueAxis": "ValueAxis-1",
        "drawLinesBetweenPoints": True,
        "lineWidth": 2,
        "showCircles": True,
    }
    threshold = {"show": False, "value": 10, "width": 1, "style": "full", "color": "#E7664C"}
    return {
        "type": kind,
        "aggs": _numbered(unit, categories | {"schema": "segment"}, colours | {"schema": "group"}),
        "params": {
            "type": "histogram",
            "grid": {"categoryLines": False},
            "categoryAxes": [category_axis],
            "valueAxes": [value_axis],
            "seriesParams": [series],
            "addTooltip": True,
            "addLegend": True,
            "legendPosition": "right",
            "times": [],
            "addTimeMarker": False,
            "labels": {"show": False},
            "thresholdLine": threshold,
        },
    }
