"""Collective operations among the processes (ranks) that train one model."""

from collections.abc import Callable, Mapping

import numpy as np

from wordvane.errors import OptionError
from wordvane.runtime.array_types import AnyArray
from wordvane.runtime.chunks import iterate_slices

_BROADCAST_CHUNK_SIZE = 1 << 22  # One message holds at most this many array elements.


class ProcessGroup:
    """The processes (ranks) that train one model. This base class has only one process.

    Subclasses implement the gather methods for several ranks. All ranks must call the same methods
    in the same order.
    """

    rank = 0
    world_size = 1
    local_world_size = 1  # The number of ranks (processes) on this machine.

    def gather_objects[T](self, value: T) -> list[T]:
        """Return every rank's `value` in rank order. It must be JSON-serializable."""
        return [value]

    def gather_arrays(self, array: AnyArray) -> list[AnyArray]:
        """Return every rank's `array`, flattened. The lengths may differ, but not the dtypes."""
        return [array.ravel()]

    def broadcast_array(self, array: AnyArray) -> AnyArray:
        """Overwrite `array` with that of rank 0, which has the same shape, and return it."""
        if self.world_size > 1:
            elements = array.reshape(-1)
            for chunk in iterate_slices(len(elements), _BROADCAST_CHUNK_SIZE):
                if self.rank == 0:
                    self.gather_arrays(elements[chunk])
                else:
                    elements[chunk] = self.gather_arrays(elements[:0])[0]
        return array

    def sum_across_ranks(self, array: AnyArray) -> AnyArray:
        """Return the elementwise sum of every rank's `array`."""
        return np.sum(self.gather_arrays(array), axis=0).reshape(array.shape)

    def validate_same_across_ranks(
        self, settings: Mapping[str, object], format_name: Callable[[str], str] = str
    ) -> None:
        """Raise OptionError on every rank if any rank's `settings` differ from those of rank 0.

        `format_name` converts a key of `settings` to its name in the error message.
        """
        expected_settings, *other_settings = self.gather_objects(settings)
        for rank, rank_settings in enumerate(other_settings, 1):
            for name, expected in expected_settings.items():
                if rank_settings.get(name) != expected:
                    raise OptionError(
                        f"The ranks of the distributed job differ: {format_name(name)} is "
                        f"{expected!r} on rank 0 and {rank_settings.get(name)!r} on rank {rank}. "
                        "Run every rank with the same version, corpus and options."
                    )


SINGLE_PROCESS = ProcessGroup()
