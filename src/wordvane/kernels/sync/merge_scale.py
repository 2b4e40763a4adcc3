"""The scale factor for merging concurrent updates of one parameter row.

It is used for the updates of CPU threads, of GPU thread blocks, of the processes of a cluster, and
of words that share an n-gram.
"""

# When several workers make the same update to a row, the merged update is at most this many times
# as large as one of them. A factor of 2 would be unstable.
MAX_MERGE_GAIN = 1.8
# A character n-gram's vector receives the sum of the updates of all words that contain it. That sum
# is scaled so that, if these updates are identical, the result is at most this many times one
# update.
MAX_NGRAM_MERGE_GAIN = 1.0


# This has only arithmetic and no annotations, so that Numba, Triton and PyTorch can all run it.
def compute_merge_scale(squared_norm_sum, total_squared_norm, max_gain):  # type: ignore[no-untyped-def]
    """Return min(1, max_gain * sum(|d|^2) / |sum(d)|^2), the factor for the sum of the deltas d.

    Orthogonal deltas are added in full. Parallel deltas correct the same error several times, so
    their sum would overshoot and is scaled down.
    """
    ratio = max_gain * squared_norm_sum / (total_squared_norm + 1e-30)
    return ratio * (ratio < 1) + (ratio >= 1)
