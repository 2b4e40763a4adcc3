"""A `ProcessGroup` on torch.distributed. It sends only tensors and JSON, never pickles."""

import json
import os
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import NoReturn

import numpy as np
import torch
import torch.distributed as dist

from wordvane import errors
from wordvane.errors import SetupError, TrainingError, WordvaneError
from wordvane.runtime.array_types import AnyArray
from wordvane.runtime.option_syntax import format_option
from wordvane.runtime.process_group import ProcessGroup

_READING_TIMEOUT = timedelta(hours=24)  # A rank with a large partition can take hours to read it.
TRAINING_TIMEOUT = timedelta(minutes=10)  # In training, a longer wait means that a host is down.
_FAILURE_SENTINEL = -1  # A rank that has failed sends this instead of its message sizes.


class TorchProcessGroup(ProcessGroup):
    """The ranks of a torchrun job.

    Every collective operation starts with the same exchange of message sizes. A rank can therefore
    report a failure through that exchange, whichever operation the other ranks are in.
    """

    def __init__(self, device: torch.device) -> None:
        self.rank = dist.get_rank()
        self.world_size = dist.get_world_size()
        self.local_world_size = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
        self.bytes_sent = 0
        self.has_failed = False
        self._device = device
        self._host_group = dist.new_group(timeout=_READING_TIMEOUT, backend="gloo")
        self._device_group = self._host_group

    def start_training(self) -> None:
        """Wait for all ranks, then switch to the training timeout, and to NCCL for GPU tensors."""
        self.wait_for_ranks()
        self._host_group = dist.new_group(timeout=TRAINING_TIMEOUT, backend="gloo")
        self._device_group = self._host_group
        if self._device.type == "cuda":
            torch.cuda.set_device(self._device)
            self._device_group = dist.new_group(timeout=TRAINING_TIMEOUT, backend="nccl")

    def wait_for_ranks(self) -> None:
        """Block until every rank calls this method, or raise the error of a rank that failed."""
        self.gather_objects(None)

    def gather_objects[T](self, value: T) -> list[T]:
        encoded = np.frombuffer(json.dumps(value).encode(), np.uint8)
        return [json.loads(message.tobytes()) for message in self.gather_arrays(encoded)]

    def gather_arrays(self, array: AnyArray) -> list[AnyArray]:
        data = torch.from_numpy(np.array(array).ravel().view(np.uint8))
        messages = self.exchange_tensors([data] * self.world_size)
        return [message.numpy().view(array.dtype) for message in messages]

    def exchange_tensors(self, messages: list[torch.Tensor]) -> list[torch.Tensor]:
        """Send `messages[rank]` to each rank, and return the tensor received from each rank.

        The tensors may differ only in their first dimension.
        """
        incoming_sizes = self._exchange_sizes([len(message) for message in messages])
        if _FAILURE_SENTINEL in incoming_sizes:
            self._raise_failure(None)
        return self._exchange_payloads(messages, incoming_sizes)

    def propagate_error(self, error: WordvaneError) -> NoReturn:
        """Raise `error` on all ranks. If several ranks fail, the lowest rank's error is raised."""
        self._exchange_sizes([_FAILURE_SENTINEL] * self.world_size)
        self._raise_failure(error)

    def _raise_failure(self, local_error: WordvaneError | None) -> NoReturn:
        """Gather every rank's error, if it has one, and raise that of the lowest rank."""
        local_report = [type(local_error).__name__, str(local_error)] if local_error else []
        reports = self.gather_objects(local_report)
        self.has_failed = True
        failed_rank = next(rank for rank, report in enumerate(reports) if report)
        class_name, message = reports[failed_rank]
        if any(report != reports[0] for report in reports):
            message = f"Rank {failed_rank}: {message}"
        error_class = getattr(errors, class_name, None)
        if not (isinstance(error_class, type) and issubclass(error_class, WordvaneError)):
            error_class = WordvaneError
        raise error_class(message) from local_error

    def _exchange_sizes(self, outgoing_sizes: list[int]) -> list[int]:
        incoming_sizes = torch.empty(self.world_size, dtype=torch.int64)
        with self._wrap_connection_errors():
            dist.all_to_all_single(
                incoming_sizes, torch.tensor(outgoing_sizes), group=self._host_group
            )
        return incoming_sizes.tolist()

    def _exchange_payloads(
        self, messages: list[torch.Tensor], incoming_sizes: list[int]
    ) -> list[torch.Tensor]:
        """Run the all-to-all transfer. This rank's message to itself is returned without a copy."""
        outgoing = list(messages)
        outgoing[self.rank] = messages[self.rank][:0]
        outgoing_sizes = [len(message) for message in outgoing]
        incoming_sizes[self.rank] = 0
        send_buffer = torch.cat(outgoing)
        receive_buffer = send_buffer.new_empty((sum(incoming_sizes), *send_buffer.shape[1:]))
        group = self._device_group if send_buffer.is_cuda else self._host_group
        with self._wrap_connection_errors():
            dist.all_to_all_single(
                receive_buffer, send_buffer, incoming_sizes, outgoing_sizes, group=group
            )
        self.bytes_sent += send_buffer.nbytes
        incoming = list(receive_buffer.split(incoming_sizes))
        incoming[self.rank] = messages[self.rank]
        return incoming

    @contextmanager
    def _wrap_connection_errors(self) -> Iterator[None]:
        try:
            yield
        except RuntimeError as error:
            self.has_failed = True
            raise TrainingError(
                f"Rank {self.rank} lost its connection to another rank, which may have crashed. "
                f"If {format_option('checkpoint')} is set, restart the job to resume training."
            ) from error


def _negotiate_attempt_id(store: dist.Store, rank: int, world_size: int) -> str:
    """Return a random id that only the running ranks share, as a prefix for their keys in `store`.

    torchrun's store survives a restart, and still holds the addresses of dead processes. Its agents
    can also disagree on the restart count. So each rank posts a new nonce, and rank 0 responds to
    it with the attempt id. Rank 0 cannot distinguish a stale nonce from a new one, so it keeps
    responding until every rank has acknowledged that id.
    """
    nonce = secrets.token_hex(8)
    if rank != 0:
        store.set(f"asks/{rank}", nonce)
        attempt_id = store.get(f"answer/{nonce}").decode()
        store.set(f"signed/{attempt_id}/{rank}", "")
        return attempt_id
    attempt_id = nonce
    deadline = time.monotonic() + TRAINING_TIMEOUT.total_seconds()
    pending = list(range(1, world_size))
    while pending := [peer for peer in pending if not store.check([f"signed/{attempt_id}/{peer}"])]:
        if time.monotonic() > deadline:
            raise TrainingError(
                f"Rank {pending[0]} did not join the job within "
                f"{TRAINING_TIMEOUT.total_seconds():.0f} seconds. Check the log of its machine."
            )
        for peer in pending:
            if store.check([f"asks/{peer}"]):
                peer_nonce = store.get(f"asks/{peer}").decode()
                store.set(f"answer/{peer_nonce}", attempt_id)
        time.sleep(0.01)
    return attempt_id


def _initialize_default_group() -> None:
    """Initialize torch.distributed from the environment variables that torchrun sets."""
    if "MASTER_ADDR" not in os.environ:
        raise SetupError(
            f"{format_option('distributed', True)} needs a launcher, but MASTER_ADDR is not set. "
            "Start the program with torchrun."
        )
    store, rank, world_size = next(dist.rendezvous("env://", timeout=TRAINING_TIMEOUT))
    attempt_id = _negotiate_attempt_id(dist.PrefixStore("wordvane", store), rank, world_size)
    attempt_store = dist.PrefixStore(attempt_id, store)
    dist.init_process_group("gloo", store=attempt_store, rank=rank, world_size=world_size)


@contextmanager
def join_process_group(device: torch.device | str) -> Iterator[TorchProcessGroup]:
    """Connect to the other ranks. A WordvaneError in the block on any rank is raised on all."""
    owns_default_group = not dist.is_initialized()
    if owns_default_group:
        _initialize_default_group()
    try:
        process_group = TorchProcessGroup(torch.device(device))
        try:
            yield process_group
            process_group.wait_for_ranks()
        except WordvaneError as error:
            if not process_group.has_failed:
                process_group.propagate_error(error)
            raise
    finally:
        if owns_default_group:
            dist.destroy_process_group()
