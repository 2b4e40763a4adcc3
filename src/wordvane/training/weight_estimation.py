"""Estimation of initial weights from pretrained vectors that have no output layer.

Continued training works well only if the model already predicts text. With zero outputs, or with
scores that are too high, the first updates move every word of the new corpus in the same direction.
The vectors are therefore transformed to resemble trained weights, and the affine transform of
`EmbeddingExtractor` maps the weights back:

- The input rows are the vectors, centred and scaled.
- The output rows are the centred vectors, whitened, since a word is similar to its contexts.
- Most word pairs never occur, so all scores need a negative bias. It is encoded along the direction
  in which the vectors are most nearly constant: all inputs get the same component along it, and all
  outputs get a component of the opposite sign.

The constants are based on measurements of trained models. docs/performance.md has the results.
"""

import math
from typing import TYPE_CHECKING

import numpy as np

from wordvane.kernels.state import END_OF_DOCUMENT
from wordvane.runtime.array_types import (
    AnyArray,
    BoolArray,
    Float32Array,
    Float64Array,
    Int32Array,
    Int64Array,
)
from wordvane.runtime.chunks import iterate_slices
from wordvane.runtime.process_group import ProcessGroup
from wordvane.training.config import TrainingConfig
from wordvane.training.embedding_extractor import EmbeddingExtractor
from wordvane.training.parameters import Weights, uses_context_mean
from wordvane.training.sampling_tables import compute_keep_probabilities
from wordvane.training.tasks.registry import get_task

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_NEGATIVE_SCORE_BIAS = 2.9  # A pair of unrelated words starts with the negative of this score.
_MAX_HIDDEN_NORM = 8.0
_COVARIANCE_WORD_COUNT = 50_000  # The covariance is estimated from this many frequent words.
# Whitening raises each variance to at least this fraction of the mean, so as not to amplify noise.
_MIN_VARIANCE_RATIO = 0.02
# A word without a pretrained vector is initialized from its context words within this radius, in
# the first _MAX_CONTEXT_ID_COUNT tokens of the corpus.
_NEW_WORD_WINDOW = 5
_MAX_CONTEXT_ID_COUNT = 1 << 22
# The initial input vector of a word without a pretrained vector has this multiple of the average
# norm. With a smaller norm, the word's nearest neighbours after training are mostly rare words.
_NEW_WORD_NORM_FACTOR = 1.5


def estimate_weights_from_vectors(
    vectors: AnyArray,
    counts: Int64Array,
    weights: Weights,
    word_indices: Int32Array,
    config: TrainingConfig,
    process_group: ProcessGroup,
) -> Float32Array:
    """Set the rows `word_indices` of `weights`, and return the affine transform back to `vectors`.

    The algebra is in float64, so that the result does not depend on the number of BLAS threads.
    """
    options = config.options
    adds_outputs = bool(options.add_outputs)
    if uses_context_mean(options):  # The mean of a window's inputs is shorter than each of them.
        input_norm = 4.4 * math.sqrt(options.window_radius + 1)
        output_norm, input_bias_norm = 1.2, 4.0
    else:
        input_norm, output_norm, input_bias_norm = 8.0, 0.6, 3.0
    subsampled_counts = counts * compute_keep_probabilities(counts, options.sample)
    mean, variances, axes = _compute_weighted_pca(vectors, subsampled_counts)
    centred_norm = math.sqrt(variances.sum())

    # CBOW's hidden vector is the mean of a window's input vectors. If those are similar, it has a
    # large norm and gradient updates would overshoot, so the input vectors are scaled down.
    local_hidden_norm = _estimate_hidden_norm(vectors, mean, word_indices, config)
    hidden_norm = max(process_group.gather_objects(local_hidden_norm))
    input_norm = min(input_norm, _MAX_HIDDEN_NORM * centred_norm / (hidden_norm + 1e-30))

    # `bias_direction` is the direction in vector space that encodes a constant negative score.
    # Training moves the frequent words of the new corpus along it, so its sign is chosen to point
    # away from the rare words.
    bias_direction = -axes @ ((mean + 1e-9) @ axes / (variances + 1e-3 * variances.mean()))
    bias_direction /= np.linalg.norm(bias_direction)
    output_bias = _NEGATIVE_SCORE_BIAS / input_bias_norm * bias_direction
    if config.objective.has_word_outputs:
        gains = np.maximum(variances, _MIN_VARIANCE_RATIO * variances.mean()) ** -0.5
        gains *= output_norm / math.sqrt(np.square(gains) @ variances)
        projection = np.eye(len(mean)) - np.outer(bias_direction, bias_direction)
        whitening = (axes * gains) @ axes.T @ projection
        for chunk in iterate_slices(len(word_indices)):
            outputs = (vectors[chunk] - mean) @ whitening - output_bias
            weights.outputs[:, word_indices[chunk]] = outputs
    else:  # The nodes of a Huffman tree start at zero, and need no bias.
        input_bias_norm = 0

    scale = centred_norm / (input_norm + output_norm * adds_outputs)
    offset = mean - scale * (input_bias_norm * bias_direction - output_bias * adds_outputs)
    affine_transform = np.array([np.full(len(mean), scale), offset], np.float32)
    weights.hidden_bias[:] = 0
    extractor = EmbeddingExtractor(adds_outputs, False, affine_transform)
    extractor.fit_input_weights(weights, word_indices, vectors)
    return affine_transform


def _compute_weighted_pca(
    vectors: AnyArray, counts: Float64Array
) -> tuple[Float64Array, Float64Array, Float64Array]:
    """Return the mean, principal variances and principal axes, with rows weighted by `counts`."""
    rows = np.argsort(-counts, kind="stable")[:_COVARIANCE_WORD_COUNT]
    probabilities = (counts[rows] + 1e-9) / (counts[rows] + 1e-9).sum()
    mean = probabilities @ vectors[rows]
    deviations = (vectors[rows] - mean) * np.sqrt(probabilities)[:, None]
    variances, axes = np.linalg.eigh(deviations.T @ deviations)
    if variances.sum() <= 1e-12 * (mean @ mean):  # All vectors are equal, or there is only one.
        return mean, np.full(len(mean), (mean @ mean) or 1), axes
    return mean, variances.clip(0), axes


def _estimate_hidden_norm(
    vectors: AnyArray, mean: Float64Array, word_indices: Int32Array, config: TrainingConfig
) -> float:
    """Return the RMS norm of the centred hidden vectors of examples from the start of the corpus.

    A hidden vector is the mean of an example's pretrained input `vectors`, centred on `mean`.
    """
    # New words map to -1. So does the padding id -1, which selects the extra last entry.
    pretrained_rows = np.full(config.model_config.layout.vocabulary_size + 1, -1)
    pretrained_rows[word_indices] = np.arange(len(word_indices))
    shards = range(min(8, config.schedule.count_shards(config.token_ids)))
    squared_norms = [0.0]
    for inputs, _ in get_task(config.options).iterate_examples(config, shards):
        for rows in pretrained_rows[inputs[:32]]:
            if (rows >= 0).any():
                hidden = vectors[rows[rows >= 0]].mean(axis=0, dtype=np.float64)
                squared_norms.append(np.square(hidden - mean).sum())
    return math.sqrt(np.mean(squared_norms))


def initialize_new_words(
    weights: Weights, is_new: BoolArray, config: TrainingConfig, process_group: ProcessGroup
) -> None:
    """Initialize each new word in the direction of the mean output row of its known contexts."""
    keep_probabilities = compute_keep_probabilities(config.word_counts, config.options.sample)
    context_weights = keep_probabilities * ~is_new
    counts = config.word_counts + 1e-9
    probabilities = counts * context_weights / (counts @ context_weights)
    layers = [weights.inputs]
    if config.objective.has_word_outputs:
        layers.extend(weights.outputs)
    means = [np.einsum("i,ij->j", probabilities, layer) for layer in layers]
    ids = config.token_ids[:_MAX_CONTEXT_ID_COUNT]
    contexts = _build_context_matrix(ids, is_new, context_weights)
    centred_sums = contexts @ layers[-1] - np.outer(contexts.sum(axis=1), means[-1])
    directions = process_group.sum_across_ranks(centred_sums)
    directions /= np.linalg.norm(directions, axis=1, keepdims=True).clip(1e-30)
    for layer, mean in zip(layers, means, strict=True):
        variance = np.einsum("i,ij,ij->", probabilities, layer, layer) - mean @ mean
        norm_factor = _NEW_WORD_NORM_FACTOR if layer is weights.inputs else 1
        layer[is_new] += mean + math.sqrt(max(0, variance)) * norm_factor * directions


def _build_context_matrix(
    ids: Int32Array, is_new: BoolArray, context_weights: Float64Array
) -> "csr_array":
    """Return weighted co-occurrence counts, with a row per new word and a column per word."""
    from scipy.sparse import csr_array

    ids = ids[ids < len(is_new)]
    document_indices = (ids == END_OF_DOCUMENT).cumsum()
    new_word_rows = is_new.cumsum() - 1
    centres = np.flatnonzero((ids != END_OF_DOCUMENT) & is_new[ids])
    matrix = csr_array((int(is_new.sum()), len(is_new)), dtype=np.float32)
    for offset in range(-_NEW_WORD_WINDOW, _NEW_WORD_WINDOW + 1):
        positions = np.clip(centres + offset, 0, len(ids) - 1)
        is_same_document = document_indices[positions] == document_indices[centres]
        is_context = (ids[positions] != END_OF_DOCUMENT) & is_same_document
        rows = new_word_rows[ids[centres[is_context]]]
        columns = ids[positions[is_context]]
        values = context_weights[columns].astype(np.float32)
        matrix += csr_array((values, (rows, columns)), matrix.shape)
    return matrix
