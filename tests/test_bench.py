import json

import pytest

from vlnlab.bench import workloads


@pytest.mark.parametrize("workload", workloads.WORKLOADS)
def test_each_workload_reports_its_fields(cli, monkeypatch, workload):
    shrunk = (
        "width=16",
        "heads=2",
        "feedforward=16",
        "text.layers=1",
        "fusion_layers=1",
        "panorama_layers=1",
    )
    monkeypatch.setattr(workloads, "_SMALL", shrunk)
    monkeypatch.setitem(workloads._LONGER, "small", 1)
    monkeypatch.setattr(workloads.gemm_gflops, "__defaults__", (64, 1))
    result = json.loads(cli("bench", workload, "--size", "small", "--threads", 1, "--json").out)
    assert result["workload"] == workload and min(result[name] for name in ("seconds", "gemm_gflops", "peak_gb")) > 0
