"""Run the installed gensim's tests of word vectors against wordvane.compat.gensim.

The four test modules are copied to a temporary directory with their imports rewritten. They need
pytest, testfixtures and POT. Command-line arguments are passed on to pytest.
"""

import ast
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from importlib import import_module
from pathlib import Path
from xml.etree import ElementTree

import gensim

from common import print_table_header, print_table_row

TEST_MODULES = "test_word2vec", "test_keyedvectors", "test_phrases", "test_fasttext"
COMPAT_PACKAGE = "wordvane.compat.gensim"

# These names only prepare the input of a test, so they are still imported from gensim.
GENSIM_HELPERS = {
    "utils.open", "utils.RepeatCorpus", "utils.check_output", "pseudorandom_weak_vector",
}  # fmt: skip

INTERNAL = "private internals"
OLD_FORMAT = "files older than 3.8"
INTENTIONAL = "intentional difference"
FLAKY = "depends on the seed"
SKIPPED = "not run"
UNEXPLAINED = "UNEXPLAINED"
# Each entry is (regular expression for the test's name, category, reason).
EXPECTED_FAILURES = [
    ("UnicodeVocabTest|TestFromfile|UnpackTest|LoadWord2VecFormatTest", INTERNAL,
     "calls a private function of gensim's file readers"),
    ("NgramsTest|FTHashFunctionsTest|cython_line_sentence", INTERNAL, "calls a Cython module"),
    ("TestPhraseAnalysis", INTERNAL, "subclasses a private class"),
    (r"ContinuationTest.test_sanity|test_load_old_model(_separates)?$", INTERNAL,
     "reads cum_table; wordvane samples from an alias table"),
    (r"Word2VecModel.test_vocab$", INTERNAL, "reads a word's Huffman code"),
    ("test_estimate_memory", INTERNAL, "expects the sizes of gensim's data structures"),
    ("test_build_vocab_warning", INTERNAL, "expects the wording of a log line"),
    ("test_compatibility_true", OLD_FORMAT, "uses the packed n-grams of gensim before 3.8"),
    ("test_save_load_custom_scorer", INTENTIONAL, "a file never names a function to import"),
    ("test_prune_vocab", INTENTIONAL, "max_vocab_size applies only after exact counting"),
    ("test_train_with_explicit_param|test_no_training_c_format", INTENTIONAL,
     "train needs no total_examples or epochs"),
    (r"Word2VecModel.test_parallel$", FLAKY,
     "expects a neighbour among the top six, which gensim also misses with some seeds"),
    ("test_predict_output_word", INTENTIONAL, "a model with hs=1 can predict too"),
    ("test_evaluate_word_analogies", INTENTIONAL, "gensim ignores similarity_function"),
    ("test_too_short|should_not_be", INTENTIONAL, "bad input raises a ValueError instead"),
    ("SaveGensimByteIdentityTest", INTENTIONAL,
     "a hierarchical softmax is converted to fastText's tree and back, with rounding errors"),
    ("SaveFacebookFormatModelTest", INTENTIONAL,
     "word rows are fitted to the trained vectors, so they agree to 1e-7 instead of 1e-10"),
]  # fmt: skip

CONFTEST_SOURCE = """
import pytest

def pytest_collection_modifyitems(items):
    # test_fasttext imports this class, which would make it run twice.
    items[:] = [test for test in items if "fasttext.py::TestWord2Vec" not in test.nodeid]
    for test in items:
        if "stand_alone_script" in test.name:
            test.add_marker(pytest.mark.skip("starts gensim itself in another process"))
"""
MODULE_HEADER = f"""
import gensim as real_gensim
from {COMPAT_PACKAGE}._internal.unsupported import make_unsupported_class
"""


class ImportRewriter(ast.NodeTransformer):
    """Redirects the gensim imports of a test module to the gensim interface.

    A name that the interface lacks becomes a placeholder, so that only the tests that use it fail.
    """

    def visit_Import(self, node):
        if node.names[0].name.startswith("gensim"):
            return ast.parse(f"import {COMPAT_PACKAGE} as gensim").body
        return node

    def visit_ImportFrom(self, node):
        if node.module == "gensim.test.test_word2vec":
            node.module = "test_word2vec"
        if not node.module.startswith("gensim") or node.module.startswith("gensim.test"):
            return node
        statements = [
            format_import(node.module, alias.name, alias.asname or alias.name)
            for alias in node.names
        ]
        return ast.parse("\n".join(statements)).body

    def visit_Attribute(self, node):
        dotted_name = ast.unparse(node).removeprefix("gensim.")
        if dotted_name in GENSIM_HELPERS or dotted_name.startswith("test.utils."):
            return ast.parse(f"real_gensim.{dotted_name}").body[0].value
        return self.generic_visit(node)


def format_import(module, name, alias):
    """Return the statement that replaces `from module import name as alias`."""
    if {name, f"{module.removeprefix('gensim.')}.{name}"} & GENSIM_HELPERS:
        return f"from {module} import {name} as {alias}"
    compat_module = COMPAT_PACKAGE + module.removeprefix("gensim")
    try:
        getattr(import_module(compat_module), name)
    except (ImportError, AttributeError):
        return f"{alias} = make_unsupported_class({name!r}, 'It is internal to gensim.')"
    return f"from {compat_module} import {name} as {alias}"


def copy_test_module(name, directory):
    source = Path(gensim.__file__).with_name("test").joinpath(f"{name}.py").read_text("utf-8")
    tree = ImportRewriter().visit(ast.parse(re.sub("from __future__ .*", "", source)))
    (directory / f"{name}.py").write_text(MODULE_HEADER + ast.unparse(tree), "utf-8")


def run_tests(directory):
    """Yield each test's module, its name, and its JUnit failure element, or None if it passed."""
    report_path = directory / "report.xml"
    command = [sys.executable, "-m", "pytest", "-q", "--tb=no", "-W", "ignore", *sys.argv[1:]]
    command += ["-p", "no:cacheprovider", f"--junitxml={report_path}"]
    environment = os.environ | {"TMPDIR": str(directory)}
    subprocess.run(command, cwd=directory, env=environment, capture_output=True, check=False)
    for case in ElementTree.parse(report_path).iter("testcase"):
        module, _, class_name = case.get("classname").partition(".")
        failures = (child for child in case if child.tag in ("failure", "error", "skipped"))
        yield module, f"{class_name}.{case.get('name')}".lstrip("."), next(failures, None)


def classify_failure(test_name, failure):
    """Return the category and the reason for a test that failed or was skipped."""
    message = " ".join(failure.get("message", "").split())[:200]
    if failure.tag == "skipped":
        return SKIPPED, message
    for pattern, category, reason in EXPECTED_FAILURES:
        if re.search(pattern, test_name):
            return category, reason
    return UNEXPLAINED, message


def main():
    with tempfile.TemporaryDirectory() as directory:
        for name in TEST_MODULES:
            copy_test_module(name, Path(directory))
        Path(directory, "conftest.py").write_text(CONFTEST_SOURCE)
        results = list(run_tests(Path(directory)))
    test_counts = Counter(module for module, _, _ in results)
    pass_counts = Counter(module for module, _, failure in results if failure is None)
    print_table_header(f"gensim {gensim.__version__}", "passed", "total")
    for module in TEST_MODULES:
        print_table_row(module, pass_counts[module], test_counts[module])
    print_table_row("all", pass_counts.total(), test_counts.total())
    names_by_cause = defaultdict(list)
    for module, name, failure in results:
        if failure is not None:
            names_by_cause[classify_failure(f"{module}.{name}", failure)].append(name)
    print_table_header("category", "reason", "count", "tests")
    for (category, reason), names in sorted(names_by_cause.items()):
        print_table_row(category, reason, len(names), ", ".join(names))
    sys.exit(any(category == UNEXPLAINED for category, _ in names_by_cause))


if __name__ == "__main__":
    main()
