"""Models as JSON plus arrays: the content of a model file. docs/model-files.md defines it."""

import inspect
import math
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from siglearn.core.errors import ModelFileError
from siglearn.core.estimator import Estimator
from siglearn.core.typing import Array
from siglearn.io._catalog import find_stored, stored_name

# The only classes from outside siglearn that a file can build, and what is stored of each.
_GUESTS: dict[str, tuple[type, tuple[str, ...]]] = {
    "sklearn.Pipeline": (Pipeline, ()),
    "sklearn.StandardScaler": (
        StandardScaler,
        ("feature_names_in_", "mean_", "n_features_in_", "n_samples_seen_", "scale_", "var_"),
    ),
}
_BIT_GENERATORS = {
    name: getattr(np.random, name) for name in ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")
}


def encode(value: Any, arrays: dict[str, Array], where: str) -> Any:
    """Describe a value in JSON's types, and put the arrays in it into ``arrays``."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, complex):
        return {"complex": str(value)}
    if isinstance(value, tuple | list | range):
        items = [encode(item, arrays, f"{where}.{i}") for i, item in enumerate(value)]
        return items if isinstance(value, list) else {"tuple": items}
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return {"dict": _encode_fields(value, arrays, where)}
    if isinstance(value, dict):
        return {"items": encode(list(map(list, value.items())), arrays, where)}
    if isinstance(value, bytes):
        return {"bytes": value.hex()}
    if isinstance(value, np.random.Generator):
        return {"generator": _encode_fields(dict(value.bit_generator.state), arrays, where)}
    if isinstance(value, np.random.RandomState):
        return {"random_state": _encode_fields(dict(value.get_state(legacy=False)), arrays, where)}
    if hasattr(value, "get_params") and not isinstance(value, type):
        return {"model": _encode_model(value, arrays, where)}
    if sparse.issparse(value):
        entries = value.tocoo()
        fields = {
            "shape": entries.shape,
            "indices": np.array(entries.coords),
            "values": entries.data,
        }
        return {"sparse": _encode_fields(fields, arrays, where)}
    if hasattr(value, "__array__"):
        array = np.asarray(value)
        if array.dtype.kind in "biufc":
            arrays[where] = array
            return {"array": where}
        if array.ndim == 1 and all(isinstance(item, str) for item in array):
            return {"strings": array.tolist()}
        if array.ndim == 1 and array.dtype.kind in "OS":
            return {"objects": encode(array.tolist(), arrays, where)}
    kind = "function" if callable(value) else type(value).__name__
    raise ModelFileError(f"{where} is a {kind}, which a model file cannot hold.")


def _encode_fields(fields: dict[str, Any], arrays: dict[str, Array], where: str) -> dict[str, Any]:
    # A user's key may hold anything, while the name of an array in a zip file may not.
    places = (key if key.isidentifier() and len(key) < 200 else i for i, key in enumerate(fields))
    pairs = zip(fields.items(), places, strict=True)
    return {key: encode(value, arrays, f"{where}.{place}") for (key, value), place in pairs}


def _encode_model(model: Any, arrays: dict[str, Array], where: str) -> dict[str, Any]:
    name = type(model).__name__
    guest, attributes = _GUESTS.get(f"sklearn.{name}", (None, ()))
    if type(model) is guest:
        name = f"sklearn.{name}"
        state = {key: getattr(model, key) for key in attributes if hasattr(model, key)}
    elif (stored := stored_name(type(model))) is not None:
        name, state = stored, model._export_state()
    else:
        raise ModelFileError(
            f"{where} is a {name}, but a model file holds only siglearn's own classes, "
            "Pipeline and StandardScaler."
        )
    return {
        "class": name,
        "parameters": _encode_fields(model.get_params(deep=False), arrays, f"{where}.parameters"),
        "state": _encode_fields(state, arrays, f"{where}.state"),
    }


def decode(value: Any, arrays: Any) -> Any:
    """Undo `encode`."""
    match value:
        case list():
            return [decode(item, arrays) for item in value]
        case {"float": str(text)}:
            return float(text)
        case {"complex": str(text)}:
            return complex(text)
        case {"tuple": list(items)}:
            return tuple(decode(items, arrays))
        case {"dict": dict(fields)}:
            return {key: decode(item, arrays) for key, item in fields.items()}
        case {"array": str(key)}:
            return arrays[key]
        case {"sparse": dict(fields)}:
            return _decode_sparse(**decode({"dict": fields}, arrays))
        case {"generator": dict(fields)} | {"random_state": dict(fields)}:
            state = decode({"dict": fields}, arrays)
            bits = _BIT_GENERATORS[state["bit_generator"]]()
            if "generator" in value:
                bits.state = state
                return np.random.Generator(bits)
            legacy = np.random.RandomState(bits)
            legacy.set_state(state)
            return legacy
        case {"items": list(items)}:
            return dict(decode(items, arrays))
        case {"bytes": str(digits)}:
            return bytes.fromhex(digits)
        case {"strings": list(items)} | {"objects": list(items)}:
            return np.fromiter(decode(items, arrays), object, len(items))
        case {"model": {"class": str(name), "parameters": dict(parameters), "state": dict(state)}}:
            parameters, state = (decode({"dict": part}, arrays) for part in (parameters, state))
            return _decode_model(name, parameters, state)
        case dict():
            raise ValueError(f"unknown entry {sorted(value)}")
    return value


def _decode_sparse(shape: tuple[int, ...], indices: Array, values: Array) -> Any:
    """SciPy checks a COO array's indices against its shape, and allocates nothing by that shape."""
    if indices.dtype.kind != "i":
        raise ValueError(f"sparse indices of type {indices.dtype}")
    return sparse.coo_array((values, tuple(indices)), shape)


def _decode_model(name: str, parameters: dict[str, Any], state: dict[str, Any]) -> Any:
    if name in _GUESTS:
        guest, attributes = _GUESTS[name]
        model = guest(**parameters)
        vars(model).update({key: state[key] for key in attributes if key in state})
        return model
    found: type[Estimator] | None = find_stored(name)
    if found is None:
        raise ModelFileError(
            f"it holds a {name!r}, which is not a model of this version of siglearn. If it was "
            "saved by a later version, upgrade."
        )
    if unknown := parameters.keys() - inspect.signature(found).parameters.keys():
        raise ModelFileError(
            f"its {name} has the parameters {sorted(unknown)}, which this version of siglearn "
            "does not know. If it was saved by a later version, upgrade."
        )
    model = found(**parameters)
    model._import_state(state)
    return model
