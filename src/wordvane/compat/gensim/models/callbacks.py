"""The base class for training callbacks."""

from typing import Any


class CallbackAny2Vec:
    """Base class whose methods training calls with the Word2Vec or FastText model.

    Changes that a method makes to the model take effect from the next epoch on.
    """

    def on_train_begin(self, model: Any) -> None: ...
    def on_epoch_begin(self, model: Any) -> None: ...
    def on_epoch_end(self, model: Any) -> None: ...
    def on_train_end(self, model: Any) -> None: ...
