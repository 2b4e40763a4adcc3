"""The candidate sampler of sampled softmax.

It follows TensorFlow's `log_uniform_candidate_sampler` with unique=True: words are drawn from a
log-uniform distribution over their ids until there are `negative_count` distinct ones.
"""

import math

from wordvane.kernels.compiler.jit import compile_entry_point, compile_kernel
from wordvane.kernels.sampling.random_numbers import generate_random_bits, sample_from_alias_table
from wordvane.kernels.state import ModelConfig, NoiseSamples, SamplingTables
from wordvane.runtime.array_types import Float32Array, Int32Array


@compile_kernel
def compute_logit_offset(word_id: int, trial_count: int, model_config: ModelConfig) -> float:
    """Return minus the log of a word's expected count among the samples of `trial_count` draws.

    Adding this to the word's logit corrects for the sampling distribution.
    """
    probability = math.log1p(1 / (word_id + 1)) / math.log(model_config.layout.output_count + 1)
    if trial_count == model_config.negative_count:
        return -math.log(probability * trial_count)
    return -math.log(-math.expm1(trial_count * math.log1p(-probability)))


@compile_kernel
def sample_distinct_words(
    seed: int, model_config: ModelConfig, tables: SamplingTables, noise: NoiseSamples
) -> None:
    """Replace the samples in `noise` by `negative_count` distinct words, by rejection sampling."""
    for index in range(model_config.negative_count):
        noise.column_by_word[noise.word_ids[index]] = 0
    sample_count = trial_count = 0
    while sample_count < model_config.negative_count:
        random_bits = generate_random_bits(seed, trial_count)
        word_id = sample_from_alias_table(random_bits, tables.alias_table)
        trial_count += 1
        if noise.column_by_word[word_id] == 0:
            noise.word_ids[sample_count] = word_id
            sample_count += 1
            noise.column_by_word[word_id] = sample_count
    noise.trial_count[0] = trial_count
    for index in range(model_config.negative_count):
        word_id = noise.word_ids[index]
        noise.logit_offsets[index] = compute_logit_offset(word_id, trial_count, model_config)


@compile_entry_point
def sample_batch_candidates(
    seed: int, target_ids: Int32Array, model_config: ModelConfig, tables: SamplingTables,
    noise: NoiseSamples, candidate_ids: Int32Array, candidate_logit_offsets: Float32Array,
    target_logit_offsets: Float32Array,
) -> None:  # fmt: skip
    """Sample the candidates for consecutive batches of `target_ids`, for the GPU backend.

    The two candidate matrices get one row per batch, and `target_logit_offsets` one value per
    target. `noise` is scratch memory.
    """
    for index in range(len(target_ids)):
        batch = index // model_config.batch_size
        if index % model_config.batch_size == 0:
            sample_distinct_words(generate_random_bits(seed, batch), model_config, tables, noise)
            for column in range(model_config.negative_count):
                candidate_ids[batch, column] = noise.word_ids[column]
                candidate_logit_offsets[batch, column] = noise.logit_offsets[column]
        target_logit_offsets[index] = compute_logit_offset(
            target_ids[index], noise.trial_count[0], model_config
        )
