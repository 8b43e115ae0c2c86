"""Looking up a dotted name, and writing down how it is called."""

import inspect
import pkgutil


def signature(path):
    """An error's bases, or a callable's parameters, each as its name, its kind and any default."""
    value = pkgutil.resolve_name(path)
    if inspect.isclass(value) and issubclass(value, Exception):
        return [base.__name__ for base in value.__mro__[1:-2]]
    return [
        f"{each.name} {each.kind.name} {'' if each.default is each.empty else repr(each.default)}".strip()
        for each in inspect.signature(value).parameters.values()
    ]
