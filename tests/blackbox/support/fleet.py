"""Nodes and a control plane, as the admin API sees them."""

from typing import Any

from .admin import Admin, Answer
from .metrics import scrape


def run(id: str, execution: str, cpus: int = 2, memory_mib: int = 1024) -> dict[str, Any]:
    """An entry of a node's list."""
    return {"id": id, "execution": execution, "cpus": cpus, "memory_mib": memory_mib}


def totals(cpus: int, memory_mib: int) -> dict[str, int]:
    return {"cpus": cpus, "memory_mib": memory_mib}


def _query(execution: str | None) -> str:
    return f"?execution={execution}" if execution else ""


class Fleet(Admin):
    def try_report(self, node: str, **fields: Any) -> Answer:
        """By default of 4 CPUs and 8 GiB, with nothing running."""
        contents = {} if "allocated" in fields else {"sandboxes": []}
        return self.call("PUT", f"/v1/nodes/{node}", {
            "address": "10.0.0.1", "cpus": 4, "memory_mib": 8192, **contents, **fields})

    def report(self, node: str, **fields: Any) -> Any:
        answer = self.try_report(node, **fields)
        assert answer.status == 200, answer
        return answer.json

    def node(self, node: str) -> Answer:
        return self.call("GET", f"/v1/nodes/{node}")

    def allocated(self, node: str) -> tuple[int, int]:
        amount = self.node(node).json["allocated"]
        return amount["cpus"], amount["memory_mib"]

    def place(self, id: str, **fields: Any) -> Answer:
        return self.call("PUT", f"/v1/placements/{id}", {"cpus": 2, "memory_mib": 1024, **fields})

    def placement(self, id: str) -> Answer:
        return self.call("GET", f"/v1/placements/{id}")

    def commit(self, id: str, run: str | None = None, **route: Any) -> Answer:
        return self.call("POST", f"/v1/placements/{id}/commit{_query(run)}", route or None)

    def start(self, id: str, **fields: Any) -> Any:
        """Places and commits."""
        placed = self.place(id, **fields)
        assert placed.status == 200, placed
        committed = self.commit(id, placed.json["execution"])
        assert committed.status == 200, committed
        return committed.json

    def pause(self, id: str, run: str | None = None) -> Answer:
        return self.call("POST", f"/v1/placements/{id}/pause{_query(run)}")

    def release(self, id: str, run: str | None = None) -> Answer:
        return self.call("DELETE", f"/v1/placements/{id}{_query(run)}")

    def listing(self, name: str, query: str = "") -> list[str]:
        return [item["id"] for item in self.all_pages(name, query)]

    def counter(self, name: str) -> int:
        return int(scrape(self.gateway)[f"fleet_{name}_total"])
