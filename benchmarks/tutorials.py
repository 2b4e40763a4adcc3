"""Time the `tensorflow-tutorial` preset against TensorFlow, and the `textbook` preset alone.

This script needs `pip install tensorflow-cpu`.
"""

import time
from itertools import islice

import numpy as np
import tensorflow as tf

import wordvane
from common import (
    measure_training_speed,
    prepare_cached_corpus,
    print_table_header,
    print_table_row,
    run_benchmarks,
)

TENSORFLOW_STEP_COUNT = 10_000
# These are the settings of the `tensorflow-tutorial` preset.
PRESET_STEP_COUNT = 100_000
BATCH_SIZE = 128
VOCABULARY_SIZE = 50_000
DIM = 128
NEGATIVE_COUNT = 64


def build_batches(corpus, options):
    """Return the preset's examples as an array of word ids, indexed by step and example.

    The last axis has the ids of the inputs, followed by the id of the target.
    """
    words = ["UNK", *corpus.words(VOCABULARY_SIZE - 1)]
    word_ids = {word: index for index, word in enumerate(words)}
    input_count = 2 if options["architecture"] == "cbow" else 1
    examples = (
        [word_ids[word] for word in (*inputs, target)]
        for inputs, target in wordvane.pairs(corpus, **options)
        if len(inputs) == input_count
    )
    ids = np.array(list(islice(examples, TENSORFLOW_STEP_COUNT * BATCH_SIZE)))
    return ids.reshape(TENSORFLOW_STEP_COUNT, BATCH_SIZE, -1)


def measure_tensorflow_speed(corpus, options):
    """Return the examples per second, with precomputed batches and the whole loop in one graph."""
    batches = tf.constant(build_batches(corpus, options))
    embeddings = tf.Variable(tf.random.uniform([VOCABULARY_SIZE, DIM], -1, 1))
    weights = tf.Variable(tf.random.truncated_normal([VOCABULARY_SIZE, DIM], stddev=DIM**-0.5))
    biases = tf.Variable(tf.zeros([VOCABULARY_SIZE]))
    variables = [embeddings, weights, biases]
    optimizer = tf.compat.v1.train.AdagradOptimizer(1.0)

    @tf.function
    def run_steps(step_count):
        for step in tf.range(step_count):
            with tf.GradientTape() as tape:
                hidden = tf.reduce_mean(tf.gather(embeddings, batches[step, :, :-1]), 1)
                losses = tf.nn.sampled_softmax_loss(
                    weights, biases, batches[step, :, -1:], hidden, NEGATIVE_COUNT, VOCABULARY_SIZE
                )
                loss = tf.reduce_mean(losses)
            optimizer.apply_gradients(zip(tape.gradient(loss, variables), variables, strict=True))

    run_steps(tf.constant(10))  # Trace the graph before timing.
    start_time = time.perf_counter()
    run_steps(tf.constant(TENSORFLOW_STEP_COUNT))
    return TENSORFLOW_STEP_COUNT * BATCH_SIZE / (time.perf_counter() - start_time)


def compare_with_tensorflow():
    """Print both tools' training speeds, and wordvane's final loss and nearest neighbours."""
    corpus = prepare_cached_corpus()
    print_table_header("tensorflow-tutorial", "examples/s", "TensorFlow", "speedup", "final loss")
    neighbour_lines = []
    for architecture in ("skipgram", "cbow"):
        options = {"preset": "tensorflow-tutorial", "architecture": architecture}
        model, words_per_second = measure_training_speed(corpus, workers=2, **options)
        loss_curve = model.vectors.about["curve"]
        epochs_trained = loss_curve[-1][0]
        training_seconds = epochs_trained * len(corpus.ids) / words_per_second
        wordvane_speed = PRESET_STEP_COUNT * BATCH_SIZE / training_seconds
        tensorflow_speed = measure_tensorflow_speed(corpus, options)
        print_table_row(
            architecture,
            f"{wordvane_speed:,.0f}",
            f"{tensorflow_speed:,.0f}",
            wordvane_speed / tensorflow_speed,
            np.mean([loss for _, loss in loss_curve[-4:]]),
        )
        for word in ("three", "seven", "their", "often"):
            neighbours = dict(model.vectors.most_similar(word, topn=8))
            neighbour_lines.append(f"{architecture} {word}: {' '.join(neighbours)}")
    print("", *neighbour_lines, sep="\n")


def measure_textbook_preset():
    """Time the last of three calls on four sentences, so that compilation is excluded."""
    sentences = [
        "he is the king",
        "the king is royal",
        "she is the royal queen",
        "the king is a man and the queen is a woman",
    ]
    corpus = wordvane.prepare([" ".join(sentences)])
    for _ in range(3):
        start_time = time.perf_counter()
        model = wordvane.train(corpus, preset="textbook", progress=False)
        seconds = time.perf_counter() - start_time
    print(
        f"\ntextbook: {seconds:.3f} s per call, with a final loss of {model.history[-1].loss:.3f}"
    )


if __name__ == "__main__":
    run_benchmarks({"tutorial": compare_with_tensorflow, "textbook": measure_textbook_preset})
