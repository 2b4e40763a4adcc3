"""Updates of the character n-gram vectors on the GPU, without copying parameters to the host."""

from functools import partial

import torch
from torch.nn.functional import embedding_bag

from wordvane.kernels.sync.merge_scale import MAX_NGRAM_MERGE_GAIN, compute_merge_scale
from wordvane.training.subword_layer import SubwordLayer


class DeviceSubwordLayer:
    """A GPU copy of a `SubwordLayer`, the n-gram vectors from which word vectors are averaged."""

    def __init__(self, layer: SubwordLayer, frozen_mask: torch.Tensor) -> None:
        word_count = len(layer.composed_rows)
        make_device_tensor = partial(torch.tensor, device=frozen_mask.device)
        self._host_layer = layer
        self._frozen_mask = frozen_mask[:word_count, None].bool()
        self._subword_rows = make_device_tensor(layer.subword_rows)
        self._composed_rows = make_device_tensor(layer.composed_rows)

        subword_starts, subword_ids = layer.subwords_by_word
        self._subword_starts = make_device_tensor(subword_starts[:-1]).long()
        self._subword_ids = make_device_tensor(subword_ids).long()
        # The first `word_count` subword rows each belong to one word. Only the rest are shared.
        word_starts, word_ids = layer.words_by_subword
        shared_start = word_starts[word_count]
        self._word_starts = make_device_tensor(word_starts[word_count:-1] - shared_start).long()
        self._word_ids = make_device_tensor(word_ids[shared_start:]).long()

    def sync_subwords(self, weights: torch.Tensor) -> None:
        """Add each word's change since the last call to its subword (character n-gram) rows.

        Then set each word's row of `weights` to the mean of its subword rows, unless it is frozen.
        """
        word_count, padded_dim = self._composed_rows.shape
        word_rows = weights[:word_count, :padded_dim]
        deltas = word_rows - self._composed_rows
        self._subword_rows[:word_count] += deltas

        delta_sums = self._sum_values_by_ngram(deltas)
        squared_norm_sums = self._sum_values_by_ngram(deltas.square().sum(1, keepdim=True))
        total_squared_norms = delta_sums.norm(dim=1, keepdim=True).square()
        scales = compute_merge_scale(squared_norm_sums, total_squared_norms, MAX_NGRAM_MERGE_GAIN)
        self._subword_rows[word_count:].addcmul_(delta_sums, scales)

        means = embedding_bag(
            self._subword_ids, self._subword_rows, self._subword_starts, mode="mean"
        )
        self._composed_rows = torch.where(self._frozen_mask, word_rows, means)
        word_rows.copy_(self._composed_rows)

    def _sum_values_by_ngram(self, word_values: torch.Tensor) -> torch.Tensor:
        """Return, for each shared n-gram, the sum of `word_values` over the words that have it."""
        return embedding_bag(self._word_ids, word_values, self._word_starts, mode="sum")

    def pull_parameters(self) -> None:
        """Copy the device's rows back to the host layer."""
        torch.from_numpy(self._host_layer.subword_rows).copy_(self._subword_rows)
        torch.from_numpy(self._host_layer.composed_rows).copy_(self._composed_rows)
