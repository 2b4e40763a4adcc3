"""The metadata of saved document vectors, which identifies the model that embedded them."""

from wordvane.errors import QueryError
from wordvane.runtime.option_syntax import format_option
from wordvane.search.lookup import VectorLookup


def build_document_metadata(model: VectorLookup, weighting: str) -> dict[str, str]:
    """Return the metadata that is needed to embed a query in the same way as the documents."""
    return {"model": model.fingerprint, "weighting": weighting}


def resolve_saved_weighting(
    documents: VectorLookup, model: VectorLookup, requested_weighting: str | None
) -> str:
    """Return the word weighting scheme, such as "sif", of the saved vectors `documents`.

    Raises QueryError unless `model` embedded them and any `requested_weighting` matches.
    """
    input_paths = documents.data.input_paths
    name = input_paths[0].name if input_paths else "The Vectors object"
    metadata = documents.about.get("documents")
    if not metadata:
        raise QueryError(
            f"{name} contains no documents that were saved by embed. Pass the output of embed, or "
            "the texts themselves."
        )
    if metadata["model"] != model.fingerprint:
        raise QueryError(
            f"{name} was embedded with another model, so its documents cannot be compared with "
            "the query. Use that model with its full vocabulary, or embed the documents again "
            "with this one."
        )
    weighting = str(metadata["weighting"])
    if requested_weighting not in (None, weighting):
        raise QueryError(
            f"{name} was embedded with {format_option('weighting', weighting)}. "
            f"Remove {format_option('weighting', requested_weighting)}."
        )
    return weighting
