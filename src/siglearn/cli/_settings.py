"""Reading the values of ``--set`` and ``--models``, which are parsed and never run."""

import ast
import operator
from typing import Any

from siglearn.core.errors import InputError

_WORDS = {"true": True, "false": False, "none": None, "inf": float("inf")}
_OPERATORS = {ast.Add: operator.add, ast.Mult: operator.mul, ast.Pow: operator.pow}
_KERNEL_METHODS = ("exp", "normalized", "warped")


def parse_settings(settings: list[str] | None) -> dict[str, Any]:
    """Read ``NAME=VALUE`` pairs.

    A value is a Python literal; a public class with its arguments, such as ``RLS(n_taps=4)``; an
    expression in kernels, such as ``2 * Gaussian() + Linear().normalized()``; or else plain text.
    """
    parameters = {}
    for setting in settings or ():
        name, equals, text = (part.strip() for part in setting.partition("="))
        if not equals:
            raise InputError(f"--set takes NAME=VALUE, but was given {setting!r}.")
        try:
            parameters[name] = _value(ast.parse(text, mode="eval").body)
        except InputError:
            raise
        except (MemoryError, RecursionError, SyntaxError, TypeError, ValueError) as error:
            if "(" in text:
                raise InputError(f"Cannot read --set {setting!r}: {error}.") from None
            parameters[name] = text
    return parameters


def parse_models(options: list[str]) -> list[Any]:
    """Read lists of models, each a name or a class with its arguments: ``Ridge,SVR(C=10)``."""
    models = []
    for text in options:
        if "(" not in text:
            models += [name.strip() for name in text.split(",") if name.strip()]
            continue
        try:
            models += _value(ast.parse(f"[{text}]", mode="eval").body)
        except InputError:
            raise
        except (MemoryError, RecursionError, SyntaxError, TypeError, ValueError) as error:
            raise InputError(f"Cannot read --models {text!r}: {error}.") from None
    return models


def _function(node: ast.expr) -> Any:
    """A public class, or a method that makes one kernel of another; or None."""
    match node:
        case ast.Name(name):
            from siglearn.tasks._models import find_class  # it loads scikit-learn

            return find_class(name)
        case ast.Attribute(owner, name) if name in _KERNEL_METHODS:
            return getattr(_value(owner), name, None)
    return None


def _value(node: ast.expr) -> Any:
    match node:
        case ast.Name(word):
            return _WORDS.get(word.lower(), word)
        case ast.List(items):
            return list(map(_value, items))
        case ast.Tuple(items):
            return tuple(map(_value, items))
        case ast.Dict(keys, values) if None not in keys:
            return dict(zip(map(_value, filter(None, keys)), map(_value, values), strict=True))
        case ast.Call(callee, arguments, keywords) if function := _function(callee):
            named = {str(keyword.arg): _value(keyword.value) for keyword in keywords}
            return function(*map(_value, arguments), **named)
        case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
            operands = _value(left), _value(right)
            if any(hasattr(operand, "get_params") for operand in operands):
                return _OPERATORS[type(sign)](*operands)
    try:
        return ast.literal_eval(node)
    except ValueError:
        raise ValueError(f"{ast.unparse(node)} is neither a literal nor a class") from None
