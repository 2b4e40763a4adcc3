"""The GPU backends, run on a GPU if there is one, and otherwise in Triton's interpreter."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import recipes
import reference
import wordvane
from harness import (
    LEARNING_RATE,
    assert_parameters_close,
    copy_backend_weights,
    create_config_and_backend,
    create_setup,
)
from reference import Parameters
from samples import compute_topic_purity, make_topic_documents, run_python, train_small_model
from wordvane.pipeline.model_builder import ModelBuilder
from wordvane.pipeline.setup import TrainingSetup
from wordvane.runtime.process_group import SINGLE_PROCESS
from wordvane.training.backends.selection import open_backend

torch = pytest.importorskip("torch", reason="needs the gpu extra")
pytest.importorskip("triton", reason="needs the gpu extra")

from wordvane.training.backends.gpu import gpu_backend  # noqa: E402
from wordvane.training.backends.gpu.negative_backend import NegativeSamplingBackend  # noqa: E402
from wordvane.training.backends.gpu.softmax_backend import SoftmaxBackend  # noqa: E402
from wordvane.training.backends.gpu.tiling import TileBuilder  # noqa: E402

DOCUMENTS = [
    list("abacabdeafgaabjklmnopqrstuvwxyzacabdeafga"),
    ["b"],
    list("hhbicahhbicazyxwvutsr" * 2),
]
TOPIC_DOCUMENTS = make_topic_documents(250, words_per_topic=4)
FLOAT16_TOLERANCE = 1e-2  # The negative sampling kernel multiplies matrices in float16.
BATCH_SIZE = 21
# Each entry selects one of the GPU backends.
BACKEND_OPTIONS = [{"objective": "negative"}, {"objective": "softmax", "batch_size": BATCH_SIZE}]

KERNEL_SHAPES = [(5, 2, 5), (100, 5, 5), (17, 12, 10)]
if torch.cuda.is_available():  # Each shape is compiled separately, so each could be miscompiled.
    KERNEL_SHAPES += [(32, 1, 1), (128, 5, 25), (300, 24, 5), (1000, 15, 10)]


def record_results(monkeypatch, owner, method_name):
    """Patch a method, and return a list to which each call appends its result."""
    results = []
    method = getattr(owner, method_name)

    def call_and_record(*arguments):
        results.append(method(*arguments))
        return results[-1]

    monkeypatch.setattr(owner, method_name, call_and_record)
    return results


def iterate_tile_examples(model_config, row_indices, document_ids, radii):
    """Yield the examples of one tile, in the format of the reference implementation."""
    inputs, _, negative_rows = np.split(row_indices, [len(radii), 2 * len(radii)])
    negatives = negative_rows - model_config.layout.output_offset
    negative_weight = model_config.negative_count / len(negatives)
    for centre in np.flatnonzero(radii):
        context = [
            inputs[position]
            for position in range(centre - radii[centre], centre + radii[centre] + 1)
            if position != centre and document_ids[position] == document_ids[centre]
        ]
        is_one_example = model_config.combines_inputs and context
        for input_ids in [context] if is_one_example else [[word] for word in context]:
            yield reference.make_negative_sampling_example(
                input_ids, inputs[centre], negatives, negative_weight
            )


@pytest.mark.parametrize(("dim", "window", "negative"), KERNEL_SHAPES)
@pytest.mark.parametrize("architecture", ["skipgram", "cbow"])
def test_negative_sampling_matches_the_reference(architecture, dim, window, negative, monkeypatch):
    recorded_tiles = record_results(monkeypatch, TileBuilder, "make_tiles")
    monkeypatch.setattr(gpu_backend, "MAX_MERGE_GAIN", 1e9)
    monkeypatch.setattr(gpu_backend, "MAX_GRADIENT_NORM", 1e9)
    monkeypatch.setattr(NegativeSamplingBackend, "_compute_launch_batch_size", lambda *_: 99)
    options = {"architecture": architecture, "dim": dim, "window": window, "negative": negative}
    config, backend = create_config_and_backend(DOCUMENTS, device="cuda", **options)
    expected = copy_backend_weights(config, backend)
    loss, example_count = backend.train_sync_steps(0, 1)[0]
    tiles = zip(*(tensor.cpu().numpy() for tensor in recorded_tiles[0]), strict=True)
    examples = [
        example for tile in tiles for example in iterate_tile_examples(config.model_config, *tile)
    ]
    expected_loss = reference.apply_sgd_step(expected, examples, LEARNING_RATE)
    assert example_count == len(examples)
    assert loss == pytest.approx(expected_loss, rel=FLOAT16_TOLERANCE)
    assert_parameters_close(copy_backend_weights(config, backend), expected, FLOAT16_TOLERANCE)
    assert not backend.pull_parameters()[:, dim:].any()


@pytest.mark.parametrize("architecture", ["skipgram", "cbow"])
def test_a_kernel_with_wrong_gradients_is_rejected(architecture, monkeypatch):
    make_launcher = NegativeSamplingBackend._make_gradient_launcher

    def make_faulty_launcher(backend, buffers, *arguments):
        launch_kernel = make_launcher(backend, buffers, *arguments)

        def launch_and_corrupt(*launch_arguments):
            launch_kernel(*launch_arguments)
            buffers.gradient_sums[:16].zero_()

        return launch_and_corrupt

    monkeypatch.setattr(NegativeSamplingBackend, "_make_gradient_launcher", make_faulty_launcher)
    with pytest.raises(wordvane.SetupError, match=r"wrong gradients.*device='cpu'"):
        create_config_and_backend(DOCUMENTS, device="cuda", architecture=architecture, dim=16)


@pytest.mark.parametrize("magnitude", [1, 10])
def test_the_summed_gradient_of_a_row_is_scaled_and_clipped(magnitude):
    _, backend = create_config_and_backend(DOCUMENTS, device="cuda", dim=16)
    deltas = magnitude * np.random.default_rng(0).normal(1, 0.3, (7, 16))
    weights, gradient_sums, squared_norm_sums = backend.buffers
    initial_row = weights[3].cpu().numpy().copy()
    quantized_sum = (deltas.sum(0) * backend.fixed_point_scale).astype(np.int32)
    gradient_sums[3] = backend.copy_array_to_device(quantized_sum)
    squared_norm_sums[3] = int(np.square(deltas).sum() * 2**24)
    row_indices = backend.copy_array_to_device(np.array([3, -1, 3, 5], np.int32))
    update_rows = backend.make_update_function(row_indices)
    update_rows(0, 4, learning_rate=0.5, batch_size=1)
    expected = reference.merge_deltas(deltas)
    expected *= min(1, 32 / np.linalg.norm(expected))
    np.testing.assert_allclose(weights[3].cpu().numpy() - initial_row, expected / 2, atol=1e-4)
    assert not gradient_sums.any() and not squared_norm_sums.any()


def test_subword_sync_matches_the_cpu():
    pretrained = train_small_model(TOPIC_DOCUMENTS, architecture="skipgram", subwords=True)
    word_count = len(pretrained.vectors)
    results = []
    for device in ("cpu", "cuda"):
        options = {"start_from": pretrained, "freeze": ["red1"], "device": device, "workers": 1}
        builder = ModelBuilder(TrainingSetup.from_user_options(TOPIC_DOCUMENTS, options))
        backend = builder.backend
        for seed in range(2):
            shape = (word_count, backend.parameters.shape[1])
            deltas = np.random.default_rng(seed).normal(0.1, 0.1, shape)
            deltas[pretrained.vectors.row("red1")] = 0
            parameters = torch.as_tensor(backend.get_device_parameters())
            parameters[:word_count] += torch.tensor(deltas).to(parameters)
            backend.sync_subwords(builder.subword_layer)
        word_rows = backend.pull_parameters()[:word_count]
        results.append(np.vstack([word_rows, builder.subword_layer.subword_rows]))
        backend.close()
    np.testing.assert_allclose(*results, atol=1e-5)


def train_on_gpu_and_cpu(corpus, **options):
    return [train_small_model(corpus, device=device, **options) for device in ("cuda", "cpu")]


@pytest.mark.parametrize(("sample", "tolerance"), [(0.0, 0), (0.01, 0.1)])
def test_example_counts_match_the_cpu(sample, tolerance):
    corpus = [np.random.default_rng(0).zipf(1.5, 700).clip(max=30).tolist()] * 3
    options = {"architecture": "skipgram", "fixed_window": True, "sample": sample, "epochs": 1}
    gpu_model, cpu_model = train_on_gpu_and_cpu(corpus, **options)
    expected = cpu_model.history[0].examples
    assert gpu_model.history[0].examples == pytest.approx(expected, rel=tolerance)


def assert_batches_match_reference(documents, monkeypatch, **options):
    """Check the loss and the weights after one sync step of the softmax backend."""
    recorded_batches = record_results(monkeypatch, SoftmaxBackend, "make_batches")
    config, backend = create_config_and_backend(
        documents, device="cuda", batch_size=BATCH_SIZE, window=2, **options
    )
    expected = copy_backend_weights(config, backend)
    accumulators = None
    if config.model_config.uses_adagrad:
        accumulators = Parameters.from_weights(expected, fill_value=0.1)
    loss = backend.train_sync_steps(0, 1)[0, 0]

    inputs, target_rows, target_offsets, candidate_rows, candidate_offsets = (
        tensor.cpu().numpy() for tensor in recorded_batches[0]
    )
    targets = target_rows - config.model_config.layout.output_offset
    candidates = candidate_rows - config.model_config.layout.output_offset
    expected_loss = 0.0
    for batch_index, start in enumerate(range(0, len(targets), BATCH_SIZE)):
        batch = slice(start, start + BATCH_SIZE)
        list_index = batch_index % len(candidates)
        word_ids = np.append(candidates[list_index], targets[batch])
        logit_offsets = np.append(candidate_offsets[list_index], target_offsets[batch])
        expected_counts = dict(zip(word_ids, np.exp(-logit_offsets), strict=True))
        examples = [
            reference.make_softmax_example(
                input_ids[input_ids >= 0], target, candidates[list_index], expected_counts.get
            )
            for input_ids, target in zip(inputs[batch], targets[batch], strict=True)
        ]
        expected_loss += reference.apply_sgd_step(
            expected, examples, LEARNING_RATE, True, accumulators
        )
    assert loss == pytest.approx(expected_loss, abs=1e-3)
    assert_parameters_close(copy_backend_weights(config, backend), expected)


@pytest.mark.parametrize("optimizer", ["sgd", "adagrad"])
@pytest.mark.parametrize(
    "variant", [{"architecture": "skipgram"}, {"architecture": "cbow", "hidden_bias": True}]
)
@pytest.mark.parametrize("objective", ["softmax", "sampled-softmax"])
def test_softmax_batches_match_the_reference(objective, variant, optimizer, monkeypatch):
    options = {"objective": objective, "optimizer": optimizer, "dim": 19}
    assert_batches_match_reference(recipes.ROYALTY_SENTENCES, monkeypatch, **options, **variant)


@pytest.mark.parametrize("dim", [19, 100, 200, 511] if torch.cuda.is_available() else [19])
@pytest.mark.parametrize(
    "options", [{"objective": "softmax"}, {"objective": "sampled-softmax", "negative": 70}], ids=str
)
def test_candidates_split_across_programs_match_the_reference(options, dim, monkeypatch):
    assert_batches_match_reference([list(range(1100))], monkeypatch, dim=dim, steps=2, **options)


def test_the_textbook_preset_matches_the_cpu():
    models = train_on_gpu_and_cpu(recipes.ROYALTY_SENTENCES, preset="textbook", dim=2, epochs=10)
    np.testing.assert_allclose(*(model.vectors.matrix for model in models), atol=1e-4)


@pytest.mark.parametrize(
    "options",
    [
        {"architecture": "skipgram", "epochs": 2},
        {"architecture": "cbow", "epochs": 2, "subwords": True},
        {"preset": "tensorflow-tutorial", "negative": 8, "steps": 45, "learning_rate": 3.0},
    ],
    ids=str,
)
def test_training_separates_topics_and_lowers_the_loss(options):
    model = train_small_model(
        TOPIC_DOCUMENTS, device="cuda", sample=0.0, held_out=TOPIC_DOCUMENTS[:9], **options
    )
    assert compute_topic_purity(model.vectors) >= 0.9
    assert model.history[-1].held_out_loss < model.history[0].loss


@pytest.mark.parametrize("subwords", [False, True])
def test_resuming_is_deterministic_and_frozen_rows_do_not_change(subwords, tmp_path):
    def stop_training(progress):
        raise wordvane.StopTraining

    pretrained = train_small_model(TOPIC_DOCUMENTS, architecture="skipgram", subwords=subwords)
    corpus = TOPIC_DOCUMENTS[:30]
    options = {"device": "cuda", "start_from": pretrained, "freeze": ["red1"]}
    uninterrupted = train_small_model(corpus, **options)
    options["checkpoint"] = tmp_path / "run.ckpt"
    train_small_model(corpus, checkpoint_every=0, callbacks=[stop_training], **options)
    resumed = train_small_model(corpus, **options)
    assert np.array_equal(resumed.inputs, uninterrupted.inputs)
    new_row = uninterrupted.vectors.row("red1")
    old_row = pretrained.vectors.row("red1")
    assert np.array_equal(uninterrupted.inputs[new_row], pretrained.inputs[old_row])
    assert np.array_equal(
        uninterrupted.weights["outputs"][0, new_row], pretrained.weights["outputs"][0, old_row]
    )


@pytest.mark.skipif(not torch.cuda.is_available(), reason="the interpreter is too slow")
@pytest.mark.parametrize("options", [{}, {"architecture": "skipgram"}], ids=str)
def test_full_size_launches_converge_on_a_two_word_corpus(options):
    corpus = np.random.default_rng(0).integers(2, size=(30_000, 100)).tolist()
    gpu_model, cpu_model = train_on_gpu_and_cpu(corpus, epochs=3, **options)
    assert gpu_model.history[-1].loss < 1.1 * cpu_model.history[-1].loss


@pytest.mark.parametrize("subwords", [False, True])
def test_weight_decay_matches_the_cpu(subwords):
    corpus = TOPIC_DOCUMENTS[:8]
    options = {"schedule": "constant", "subwords": subwords, "epochs": 3}
    options |= {"spelling": 0, "init": "normal"}
    undecayed = train_small_model(corpus, learning_rate=1e-6, **options).vectors.matrix
    models = train_on_gpu_and_cpu(corpus, learning_rate=1e-4, weight_decay=1000, **options)
    gpu_matrix, cpu_matrix = (model.vectors.matrix for model in models)
    norm_ratio = np.linalg.norm(gpu_matrix) / np.linalg.norm(undecayed)
    assert norm_ratio == pytest.approx(np.exp(-0.2), rel=0.05)
    assert np.linalg.norm(gpu_matrix - cpu_matrix) < 0.05 * np.linalg.norm(cpu_matrix)


def test_running_out_of_gpu_memory_raises_a_training_error(monkeypatch):
    def raise_out_of_memory(*_, **__):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(torch, "zeros", raise_out_of_memory)
    with pytest.raises(wordvane.TrainingError, match=r"dim=\d+ need about .* GB of GPU memory"):
        train_small_model(TOPIC_DOCUMENTS, device="cuda")


@pytest.mark.parametrize("options", BACKEND_OPTIONS, ids=str)
def test_a_custom_example_generator_is_rejected(options):
    config = create_setup(DOCUMENTS, device="cuda", **options).config
    config = replace(config, example_generator=SimpleNamespace(seed=1))
    message = r"device='cuda' does not support the example generator SimpleNamespace.*device='cpu'"
    with pytest.raises(wordvane.OptionError, match=message):
        open_backend(config, SINGLE_PROCESS)


@pytest.mark.parametrize("options", BACKEND_OPTIONS, ids=str)
def test_unequal_input_and_output_row_counts_are_rejected(options):
    config = create_setup(DOCUMENTS, device="cuda", **options).config
    layout = config.model_config.layout._replace(output_count=7)
    config = replace(config, model_config=config.model_config._replace(layout=layout))
    message = r"device='cuda' .* 26 input rows and 7 output rows.*device='cpu'"
    with pytest.raises(wordvane.OptionError, match=message):
        open_backend(config, SINGLE_PROCESS)


def test_a_missing_gpu_is_reported_before_the_corpus_is_read():
    arguments = ("train", "absent.txt", "-o", "m.wv", "--device", "cuda")
    code = "from wordvane.cli.main import main; main()"
    result = run_python(code, *arguments, TRITON_INTERPRET=None, CUDA_VISIBLE_DEVICES="")
    assert "--device cuda is not available" in result.stderr
    assert "finds 0 GPUs" in result.stderr


@pytest.mark.parametrize("compute_capability", [80, 90])
def test_kernels_compile_ahead_of_time(compute_capability):
    code = f"import compile_gpu; compile_gpu.compile_kernels({compute_capability})"
    assert run_python(code, TRITON_INTERPRET=None).stdout.count("compiled") >= 10
