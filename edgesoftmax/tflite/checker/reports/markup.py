"""HTML and SVG as trees, so that text is always escaped when they are written out."""

from __future__ import annotations

from xml.etree.ElementTree import Element

from .wording import printable


def tag(name: str, /, *children: Element | str, **attributes: str | float) -> Element:
    """An element. In an attribute's name, `_` stands for `-`, and a last one is dropped, as in `class_`."""
    element = Element(name)
    for key, value in attributes.items():
        element.set(key.rstrip("_").replace("_", "-"), printable(value) if isinstance(value, str) else f"{value:.1f}")
    for child in children:
        if isinstance(child, Element):
            element.append(child)
        elif len(element):
            element[-1].tail = (element[-1].tail or "") + printable(child)
        else:
            element.text = (element.text or "") + printable(child)
    return element
