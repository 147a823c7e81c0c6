"""A call of a user's C++ as JSON, from which another process can build the same program.

Exported programs store recipes, so every later release must read this format. It holds the user's
own text and the layout of the call's arrays, and nothing that Shoal generates.
"""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from shoal._codegen.attributes import encode
from shoal._codegen.dtypes import as_dtype
from shoal._codegen.instance import ArrayType, Instance, Sharing, Summation
from shoal._codegen.source import require_identifier

_FORMAT = 1


def write_recipe(instance: Instance, kernel: Mapping[str, Any]) -> str:
    """Attributes come with each call, so it has only their types, or for strings their lengths."""
    attributes = [
        len(encode(x)) if isinstance(x, str) else x.dtype.name
        for x in instance.native_attributes.values()
    ]
    recipe = {
        "format": _FORMAT,
        "name": instance.name,
        "platform": instance.platform,
        "dtype": None if instance.dtype is None else instance.dtype.name,
        "batch": instance.known_batch,
        "devices": instance.devices,
        "arrays": [*map(_write_array, instance.arrays)],
        "scratch": [*map(_write_array, instance.scratch)],
        "attributes": attributes,
        "lanes": instance.lanes,
        "parts": instance.parts,
        "kernel": kernel,
    }
    return json.dumps(recipe)


def read_recipe(text: str) -> tuple[Instance, dict[str, Any]]:
    recipe = json.loads(text)
    if recipe["format"] != _FORMAT:
        raise ValueError(
            f"its kernel is stored in format {recipe['format']}, and this Shoal reads format "
            f"{_FORMAT}. Install a later release."
        )
    attributes = [
        " " * (x - 1) if isinstance(x, int) else np.zeros((), as_dtype(x))[()]
        for x in recipe["attributes"]
    ]
    instance = Instance(
        name=require_identifier("an operation's name", recipe["name"]),
        platform=recipe["platform"],
        dtype=recipe["dtype"] and as_dtype(recipe["dtype"]),
        arrays=tuple(map(_read_array, recipe["arrays"])),
        batch=tuple(recipe["batch"]),
        devices=recipe["devices"],
        sizes={},
        attributes={str(i): x for i, x in enumerate(attributes)},
        scratch=tuple(map(_read_array, recipe["scratch"])),
        lanes=recipe["lanes"],
        parts=recipe["parts"],
    )
    return instance, recipe["kernel"]


def _write_array(array: ArrayType) -> dict[str, Any]:
    summation = array.summation
    return {
        "dtype": array.dtype.name,
        "core": array.core,
        "result": array.is_result,
        "sharing": array.sharing.name,
        "follows_rows": array.follows_rows,
        "updates": array.updates,
        "sum": summation and [summation.axes, summation.replicas, summation.is_interleaved],
        "generic": array.is_generic,
        "hidden": array.is_hidden,
    }


def _read_array(stored: Mapping[str, Any]) -> ArrayType:
    summation = stored["sum"]
    return ArrayType(
        dtype=as_dtype(stored["dtype"]),
        core=tuple(stored["core"]),
        is_result=stored["result"],
        sharing=Sharing[stored["sharing"]],
        follows_rows=stored["follows_rows"],
        updates=stored["updates"],
        summation=summation and Summation(tuple(summation[0]), *summation[1:]),
        is_generic=stored["generic"],
        is_hidden=stored["hidden"],
    )
