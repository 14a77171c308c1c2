"""Pipelines and boosted trees, fitted on scikit-learn's own data sets."""

from pathlib import Path

import lightgbm
import numpy as np
import onnx
import onnxmltools
import skl2onnx
import xgboost
from onnxmltools.convert.common.data_types import FloatTensorType
from sklearn.base import BaseEstimator
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.inputs import data_set


def pipeline(source: str, path: Path) -> None:
    data = data_set(source)
    steps = SimpleImputer(), StandardScaler(), PCA(32, random_state=0), LogisticRegression()
    _convert_pipeline(make_pipeline(*steps).fit(data.data, data.target), path)


def forest_with_named_classes(source: str, path: Path) -> None:
    data = data_set(source)
    model = make_pipeline(StandardScaler(), RandomForestClassifier(random_state=0))
    _convert_pipeline(model.fit(data.data, data.target_names[data.target]), path)


def xgboost_classifier(source: str, path: Path) -> None:
    data = data_set(source)
    model = xgboost.XGBClassifier(n_estimators=30, n_jobs=1).fit(data.data, data.target)
    onnx.save(onnxmltools.convert_xgboost(model, initial_types=_features(model)), path)


def lightgbm_classifier(source: str, path: Path) -> None:
    data = data_set(source)
    model = lightgbm.LGBMClassifier(n_estimators=30, n_jobs=1, verbose=-1)
    model.fit(data.data, data.target)
    onnx.save(onnxmltools.convert_lightgbm(model, initial_types=_features(model)), path)


def _convert_pipeline(model: Pipeline, path: Path) -> None:
    example = np.zeros((1, model.n_features_in_), np.float32)
    onnx.save(skl2onnx.to_onnx(model, example), path)


def _features(model: BaseEstimator) -> list[tuple[str, FloatTensorType]]:
    """The input, under the name that skl2onnx gives it."""
    return [("X", FloatTensorType([None, model.n_features_in_]))]
