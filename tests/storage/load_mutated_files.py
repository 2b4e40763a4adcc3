"""Loads seeded mutations of the gensim files in a directory, with limits on memory and CPU time.

Prints how many mutations were loaded, and how many were rejected with a WordvaneError.
"""

import random
import resource
import signal
import sys
import warnings
from pathlib import Path

import psutil

import wordvane
from wordvane.compat.gensim import Phrases, Word2Vec

CPU_TIMEOUT_SECONDS = 5
MAX_EXTRA_BYTES = 500 << 20
MAX_INT32_BYTES = b"\xff\xff\xff\x7f"
# Opcodes with huge lengths and memo indices, deep nesting, and a tuple that doubles many times.
FRAGMENTS = [
    b"r" + MAX_INT32_BYTES,
    b"\x8e" + MAX_INT32_BYTES * 2,
    b"J" + MAX_INT32_BYTES,
    b"N",
    b"]",
    b"\x85" * 9999,
    b"K\0",
    b"0",
]
FRAGMENTS += [b"q\0h\0\x86" * 99, b"G\x7f\xf8" + bytes(6), b"\x8a\x40" + b"\x7f" * 64]


def mutate_bytes(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 5])):
        offset = rng.randrange(len(data) or 1)
        choice = rng.random()
        if choice < 0.5:
            data[offset : offset + 1] = rng.randbytes(1)
        elif choice < 0.75 and (start := data.find(b"K", offset)) > 0:
            # Replace a one-byte integer (opcode K) with another value.
            data[start : start + 2] = rng.choice(FRAGMENTS)
        elif choice < 0.85:
            data[offset:offset] = rng.choice(FRAGMENTS)
        elif choice < 0.97:
            start = rng.randrange(len(data) or 1)
            data[offset : offset + rng.randrange(9)] = data[start : start + rng.randrange(9)]
        else:
            del data[offset:]
    return data


def load_model(file):
    model = file.with_name(file.name.partition(".")[0])
    if model.name.startswith("phrase"):
        Phrases.load(model)
    else:
        wordvane.load(model)
        Word2Vec.load(model)


def main(directory, mutation_count):
    files = sorted(directory.iterdir())
    loaded_count = rejected_count = 0
    for file in files:
        load_model(file)
    warnings.simplefilter("error")
    warnings.simplefilter("ignore", wordvane.WordvaneWarning)
    resource.setrlimit(
        resource.RLIMIT_AS, (psutil.Process().memory_info().vms + MAX_EXTRA_BYTES,) * 2
    )
    for file in files:
        original_bytes = file.read_bytes()
        for seed in range(mutation_count):
            file.write_bytes(mutate_bytes(original_bytes, random.Random(seed)))
            signal.setitimer(signal.ITIMER_PROF, CPU_TIMEOUT_SECONDS)  # SIGPROF ends the process.
            try:
                load_model(file)
                loaded_count += 1
            except wordvane.WordvaneError:
                rejected_count += 1
            except BaseException as error:
                error.add_note(f"{file.name}, seed {seed}")
                raise
        file.write_bytes(original_bytes)
    print(loaded_count, rejected_count)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
