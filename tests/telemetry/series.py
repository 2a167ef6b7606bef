"""Series as Prometheus knows them: read from `/metrics`, or translated from OTLP as its receiver would."""

import re
import urllib.request

from receiver import Item, attributes

Series = tuple[str, frozenset[tuple[str, str]]]

UNITS = {"s": "seconds", "By": "bytes"}
# Tests reach only what they started, whatever proxy the environment names.
OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def fetch(url: str) -> str:
    with OPENER.open(url, timeout=60) as response:
        return response.read().decode()


def scrape(address: str) -> dict[Series, float]:
    lines = re.findall(r"^(worldmesh_\w+)\{(.*)\} (\S+)$", fetch(f"{address}/metrics"), re.MULTILINE)
    return {(name, frozenset(re.findall(r'(\w+)="(.*?)"', labels))): float(value) for name, labels, value in lines}


def total(samples: dict[Series, float], name: str, **labels: str) -> float:
    found = [
        value for (its, has), value in samples.items() if its == f"worldmesh_{name}" and has >= set(labels.items())
    ]
    assert found, f"there is no {name} with {labels}"
    return sum(found)


def prometheus_name(metric) -> str:
    """The unit goes on the end unless the name has it or it is in braces, and then `total` for a counter."""
    words, kind = re.split(r"[^a-zA-Z0-9:]+", metric.name), metric.WhichOneof("data")
    if metric.unit == "1":
        last = "ratio" if kind == "gauge" else None
    else:
        last = None if metric.unit.startswith("{") else UNITS[metric.unit]
    words += [last] if last and last not in words else []
    if kind == "sum" and metric.sum.is_monotonic:
        words = [word for word in words if word != "total"] + ["total"]
    return "_".join(words)


def translated(metrics: list[Item]) -> set[Series]:
    """Without `job` and `instance`, which come from the resource."""
    found = set()
    for metric in (item.data for item in metrics):
        name, kind = prometheus_name(metric), metric.WhichOneof("data")
        for point in getattr(metric, kind).data_points:
            labels = frozenset((re.sub(r"\W", "_", key), value) for key, value in attributes(point).items())
            if kind == "histogram":
                bounds = [f"{bound:g}" for bound in point.explicit_bounds] + ["+Inf"]
                found |= {(f"{name}_bucket", labels | {("le", bound)}) for bound in bounds}
                found |= {(f"{name}_sum", labels), (f"{name}_count", labels)}
            else:
                found.add((name, labels))
    return found
