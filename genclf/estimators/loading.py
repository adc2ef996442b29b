"""A classifier from the sections of a model file."""

import os
from typing import Any

from genclf.data.schema import Schema
from genclf.discriminative.fit import DiscriminativeFit
from genclf.estimators.base import Classifier
from genclf.estimators.discriminative import DiscriminativeClassifier
from genclf.estimators.generative import BlockClassifier
from genclf.estimators.learned import Learned
from genclf.estimators.saving import CLASSIFIERS, with_columns
from genclf.interop.model_file.codec import Decoder
from genclf.interop.model_file.container import FilePath, damaged, read_file
from genclf.interop.model_file.fits import Section, read_block_fit, read_declaration, read_row_fit
from genclf.interop.model_file.format_1 import recovered_summary
from genclf.interop.model_file.functions import FunctionError, Functions, match_functions


def load(path: FilePath, functions: Functions = None) -> Any:
    """The classifier that `save` wrote. Loading runs no code from the file.

    Args:
        path: The file.
        functions: Your own functions that the model was made with: one, a list, or a dict by
            block name or function name. A column selector that is left out is replaced by the
            columns that it chose.

    Raises:
        ValueError: If the file is truncated, damaged, foreign or from a newer format, or if a
            function is missing, or has been edited so that it gives other densities.
    """
    model, arrays = read_file(path)
    try:
        matched = match_functions(model.pop("functions"), functions, os.fspath(path))
        return _classifier(Decoder(arrays, matched).decode(model))
    except FunctionError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError) as error:
        raise damaged(path, f"its content is not understood ({error})") from error


def _classifier(sections: Section) -> Classifier:
    classifier: Any = CLASSIFIERS[sections["classifier"]](**_settings(sections["settings"]))
    fit, schema, classes = sections["fit"], sections["table"], sections["classes"]
    if sections["output"] is not None:
        classifier.set_output(transform=sections["output"])
    if isinstance(classifier, DiscriminativeClassifier):
        layers = DiscriminativeFit(fit["terms"], fit["weights"], fit["biases"], fit["n_iter"])
        classifier._keep(layers, schema, classes)
        return classifier
    if isinstance(classifier, BlockClassifier):
        classifier._learned = _learned(fit, schema)
    else:
        classifier._row_fit = read_row_fit(fit)
    classifier._record(schema, classes)
    return classifier


def _learned(section: Section, schema: Schema) -> Learned:
    summary, solved = section["summary"], section["solved"]
    n_classes = len(solved["classes"] if solved else summary.seen_classes)
    declarations = tuple(read_declaration(each, schema, n_classes) for each in section["declared"])
    settings = section["label_prior"], section["inference"], section["seed"]
    fit = solved and read_block_fit(solved, declarations, *settings)
    if summary is None and fit:
        summary = recovered_summary(fit, declarations)
    return Learned(schema, declarations, summary, section["label_dtype"], *settings, fit)


def _settings(section: Section) -> dict[str, Any]:
    settings = section | {
        name: _selection(section[name]) for name in ("text", "categorical") if name in section
    }
    if section.get("features") is not None:
        settings["features"] = with_columns(section["features"], lambda _, c: _selection(c))
    return settings


def _selection(saved: Any) -> Any:
    if not (isinstance(saved, dict) and saved.keys() == {"selector", "chose"}):
        return saved
    return saved["chose"] if saved["selector"] is None else saved["selector"]
