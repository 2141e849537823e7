"""Turns the document of an older model file into the present format, so that its models give their old answers."""

from collections.abc import Iterator
from typing import Any

Node = dict[str, Any]


def upgraded(document: Node, array_bytes: int) -> Node:
    if document["version"] == 1:
        _from_version_1(document, array_bytes)
    return document


def _fitted(node: Any) -> Iterator[Node]:
    """The fitted estimators in an encoded value, inner ones included."""
    if isinstance(node, list):
        for item in node:
            yield from _fitted(item)
    elif isinstance(node, dict) and "n_features_in_" in node.get("state", ()):
        yield node
        yield from _fitted(list(node["state"].values()))


def _from_version_1(document: Node, array_bytes: int) -> None:
    """Version 1 kept the inputs' kinds and the papers' noise beside the models, and only from the command line.

    From Python it cast dates in their storage unit and did not record it, so those inputs are of kind "unrecorded".
    Its models judge rows however far outside their range, which a `judged_box_` of None keeps.
    """
    models = [entry["model"] for entry in document["models"]]
    if "noise" in document["options"]:
        for model, noise in zip(models, document["options"].pop("noise"), strict=True):
            model["state"]["noise_curve_"] = noise
    states = [model["state"] for model in _fitted(models)]
    if sum(abs(state["n_features_in_"]) for state in states) > array_bytes:  # each input has some numbers
        raise ValueError("its number of inputs is wrong")
    for state in states:
        names = [column["name"] for column in document["inputs"]]
        names = names or state.get("feature_names_in_", {"objects": []})["objects"]
        kinds = [column["kind"] for column in document["inputs"]] or ["unrecorded"] * state["n_features_in_"]
        fields: Node = {"names": names, "kinds": kinds, "levels": [{"tuple": []}] * len(kinds)}
        state["columns_"] = {"type": "columns", "fields": {name: {"tuple": items} for name, items in fields.items()}}
        state["judged_box_"] = None
        if "judge_" in state:
            state["jumps_"], state["seasons_"] = [], []
