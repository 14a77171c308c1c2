"""Trains the sample digit classifier, and writes it and ten inputs to examples/digits."""

from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

FOLDER = Path(__file__).resolve().parent.parent / "examples" / "digits"
SEED = 0
HIDDEN_UNITS = 64
DARKEST_PIXEL = 16
DATA_CREDIT = (
    "Optical Recognition of Handwritten Digits, by E. Alpaydin and C. Kaynak, "
    "UCI Machine Learning Repository, as bundled with scikit-learn"
)


def to_onnx(classifier: MLPClassifier, metadata: dict[str, str]) -> onnx.ModelProto:
    hidden_weights, output_weights = classifier.coefs_
    hidden_bias, output_bias = classifier.intercepts_
    weights = {
        "hidden_weights": hidden_weights,
        "hidden_bias": hidden_bias,
        "output_weights": output_weights,
        "output_bias": output_bias,
    }
    nodes = [
        helper.make_node("Gemm", ["pixels", "hidden_weights", "hidden_bias"], ["sums"], "hidden"),
        helper.make_node("Relu", ["sums"], ["features"], "relu"),
        helper.make_node(
            "Gemm", ["features", "output_weights", "output_bias"], ["logits"], "output"
        ),
        helper.make_node("Softmax", ["logits"], ["probabilities"], "softmax"),
    ]

    def batch_of(name: str, width: int) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", width])

    graph = helper.make_graph(
        nodes,
        "digits",
        [batch_of("pixels", len(hidden_weights))],
        [batch_of("probabilities", len(output_bias))],
        [numpy_helper.from_array(array, name) for name, array in weights.items()],
    )
    model = helper.make_model_gen_version(
        graph, opset_imports=[helper.make_opsetid("", 17)], producer_name="make_sample_model"
    )
    helper.set_model_props(model, metadata)
    onnx.checker.check_model(model, full_check=True)
    return model


def main() -> None:
    pixels, labels = load_digits(return_X_y=True)
    training_pixels, held_out_pixels, training_labels, held_out_labels = train_test_split(
        (pixels / DARKEST_PIXEL).astype(np.float32), labels, stratify=labels, random_state=SEED
    )
    classifier = MLPClassifier([HIDDEN_UNITS], max_iter=1000, random_state=SEED)
    classifier.fit(training_pixels, training_labels)
    metadata = {
        "description": "Names the digit in an 8x8 image, given row by row from 0 (blank) to 1",
        "held_out_accuracy": f"{classifier.score(held_out_pixels, held_out_labels):.4f}",
        "held_out_images": str(len(held_out_labels)),
        "training_data": DATA_CREDIT,
    }
    _, first_of_each_digit = np.unique(held_out_labels, return_index=True)

    FOLDER.mkdir(parents=True, exist_ok=True)
    onnx.save(to_onnx(classifier, metadata), FOLDER / "digits.onnx")
    np.save(FOLDER / "pixels.npy", held_out_pixels[first_of_each_digit])
    print(f"Wrote {FOLDER}; held-out accuracy {metadata['held_out_accuracy']}")


if __name__ == "__main__":
    main()
