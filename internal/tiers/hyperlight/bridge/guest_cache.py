"""A functools.lru_cache for a Python guest."""

import functools
from typing import Any


def lru_cache(maxsize: Any = 128, typed: bool = False) -> Any:
    """The guest's own is in C, whose stack ends the machine after some 300 nested calls."""
    if callable(maxsize):
        return lru_cache()(maxsize)
    most = None if maxsize is None else max(maxsize, 0)

    def decorate(function: Any) -> Any:
        known: dict[Any, Any] = {}  # the least recently used first
        counts = {"hits": 0, "misses": 0}

        def cached(*values: Any, **named: Any) -> Any:
            key = (values, tuple(named.items()), tuple(map(type, (*values, *named.values()))) if typed else ())
            counts["hits" if key in known else "misses"] += 1
            result = known[key] = known.pop(key) if key in known else function(*values, **named)
            if most is not None and len(known) > most:
                del known[next(iter(known))]
            return result

        def clear() -> None:
            known.clear()
            counts.update(hits=0, misses=0)

        vars(cached).update(cache_clear=clear, cache_parameters=lambda: {"maxsize": most, "typed": typed})
        vars(cached).update(cache_info=lambda: vars(functools)["_CacheInfo"](*counts.values(), most, len(known)))
        return functools.update_wrapper(cached, function, updated=())

    return decorate
