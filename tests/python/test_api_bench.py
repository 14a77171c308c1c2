"""The benchmark command, called as a function."""

import pytest

import ferrule


def test_bench_takes_the_commands_flags_and_returns_its_report(negate_model):
    report = ferrule.bench(
        negate_model, hint="throughput", niter=6, nireq=2, data_shape="[2,3]", pcseq=True, t=None
    )
    assert report["compiled_properties"]["PERFORMANCE_HINT"] == "THROUGHPUT"
    assert report["execution_results"]["total number of iterations"] == 6
    assert report["execution_results"]["throughput"] > 0


def test_bench_raises_the_commands_message(negate_model, tmp_path):
    with pytest.raises(ferrule.Error, match="no such file"):
        ferrule.bench(tmp_path / "absent.onnx")
    with pytest.raises(ferrule.Error, match="turbo"):
        ferrule.bench(negate_model, turbo=1)
