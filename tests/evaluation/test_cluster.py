from pathlib import Path

import pytest


def test_a_cluster_of_processes_gives_the_local_results(run, solves):
    distributed = pytest.importorskip("distributed")
    Path("grid.yaml").write_text("models: {bp: {gamma: [0.5, 2]}}")
    commands = {
        "evaluate": (["--model", "unary,bp"], "classes"),
        "cv": (["--grid", "grid.yaml"], "cv"),
        "tune": (["--model", "bp", "--trials", 3], "trials"),
    }
    local = {name: run(name, *options, output=name).summary[key] for name, (options, key) in commands.items()}
    solves.clear()
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        for name, (options, key) in commands.items():
            result = run(name, *options, "--scheduler", cluster.scheduler_address, output=f"cluster-{name}")
            assert result.summary[key] == local[name]
    assert not solves
