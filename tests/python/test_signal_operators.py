"""Fourier transforms against NumPy's, and the rest of an audio front end."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator
from small_models import assert_same, compile_model, make_model, noise, run

import ferrule


def to_complex(x):
    return x.astype(np.float64) @ np.array([1, 1j])[: x.shape[-1]]


def to_parts(z, dtype=np.float32):
    return np.stack([z.real, z.imag], -1).astype(dtype)


@pytest.mark.parametrize("inverse", [0, 1])
def test_dft_of_any_length(inverse):
    transform = np.fft.ifft if inverse else np.fft.fft
    node = f"y = DFT <inverse = {inverse}> (x)"
    compiled = compile_model(make_model(node, {"x": np.zeros((1, 1, 2))}, opset=17, dynamic=True))
    for length in [*range(1, 70), 2 * 67, 400, 1024, 3 * 5 * 7 * 11, 61 * 61, 10007]:
        x = noise(3, length, 2).astype(np.float64)
        expected = to_parts(transform(to_complex(x)), np.float64)
        assert_same(compiled({"x": x})["y"], expected, 0, 1e-10)


@pytest.mark.parametrize("axis", [0, 1, -2])
@pytest.mark.parametrize("length", [1, 4, 7, 12])
def test_onesided_dft_pads_or_cuts_any_axis(axis, length):
    real, spectrum, weights = noise(5, 6, 3, 1), noise(5, 6, 3, 2), {"n": length, "axis": axis}
    y = run("y = DFT <onesided = 1> (x, n, axis)", {"x": real}, weights, opset=20)
    assert_same(y, to_parts(np.fft.rfft(real[..., 0], length, axis % 4)))
    y = run("y = DFT <onesided = 1, inverse = 1> (x, n, axis)", {"x": spectrum}, weights, opset=20)
    assert_same(y[..., 0], np.fft.irfft(to_complex(spectrum), length, axis % 4).astype("f"))


@pytest.mark.parametrize("length", [20, 400, 2 * 67])
def test_the_first_and_last_bins_of_a_real_signal_have_no_imaginary_part(length):
    y = run("y = DFT <onesided = 1> (x)", {"x": noise(9, length, 1)}, opset=17)
    assert y[:, [0, -1], 1].tobytes() == bytes(9 * 2 * 4)


@pytest.mark.parametrize(("parts", "onesided"), [(1, 1), (1, 0), (2, 0)])
def test_stft_of_signals_of_any_length(parts, onesided):
    nodes = f"w = HannWindow(n)\ny = STFT <onesided = {onesided}> (x, step, w)"
    model = make_model(nodes, {"x": noise(1, 1, 1)}, {"n": 40, "step": 16}, dynamic=True)
    compiled = compile_model(model)
    for samples in (40, 55, 1000):
        x = noise(2, samples, parts)
        frames = np.lib.stride_tricks.sliding_window_view(to_complex(x), 40, 1)[:, ::16]
        spectra = np.fft.fft(frames * np.hanning(41)[:-1])[..., : 21 if onesided else 40]
        assert_same(compiled({"x": x})["y"], to_parts(spectra))
    with pytest.raises(ferrule.Error, match="shorter than a frame of 40"):
        compiled({"x": noise(2, 39, parts)})


@pytest.mark.parametrize(("bands", "length", "low"), [(80, 400, 0), (23, 511, 125)])
def test_mel_weight_matrix(bands, length, low):
    inputs = {"bands": np.array(bands), "length": np.array(length), "rate": np.array(16000)}
    weights = {"low": np.float32(low), "high": np.float32(7600)}
    node = "y = MelWeightMatrix(bands, length, rate, low, high)"
    (expected,) = ReferenceEvaluator(make_model(node, inputs, weights)).run(None, inputs)
    assert_same(run(node, inputs, weights), expected)


@pytest.mark.parametrize(
    ("node", "error"),
    [
        ("y = DFT(x, zero)", "length cannot be 0"),
        ("y = DFT <axis = -1> (x)", "is not one of the signal's"),
        ("y = STFT(x, zero)", "step between frames cannot be 0"),
        ("y = STFT(x, two, window, two)", "does not suit frames of 2"),
    ],
)
def test_bad_input_is_refused_by_name(node, error):
    with pytest.raises(ferrule.Error, match=rf"node '\w+_0' \(\w+\): .*{error}"):
        run(node, {"x": noise(1, 8, 1)}, {"zero": 0, "two": 2, "window": noise(3)})
