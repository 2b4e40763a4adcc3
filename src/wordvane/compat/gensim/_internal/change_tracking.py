"""A dict that records modifications, so that caches derived from it can be invalidated."""

from collections.abc import Callable
from typing import Any

_MUTATING_METHODS = (
    "__setitem__", "__delitem__", "__ior__", "clear", "pop", "popitem", "setdefault", "update",
)  # fmt: skip


class ChangeTrackingDict(dict[str, Any]):
    """A dict whose mutating methods set `is_modified`. The owner of the cache resets the flag."""

    is_modified = False


def _make_tracking_method(name: str) -> Callable[..., object]:
    def call_and_mark_modified(self: ChangeTrackingDict, *args: object, **kwargs: object) -> object:
        self.is_modified = True
        return getattr(dict, name)(self, *args, **kwargs)

    return call_and_mark_modified


for _name in _MUTATING_METHODS:
    setattr(ChangeTrackingDict, _name, _make_tracking_method(_name))
