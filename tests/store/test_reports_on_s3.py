import json

import pytest
from typer.testing import CliRunner

from detente.cli.main import app
from detente.store.run import RunFolder
from tests.swept_runs import made_up_sweep


@pytest.mark.cluster
def test_runs_on_s3_are_listed_and_compared(s3):
    made_up_sweep(s3, {0: [0.1, 0.11], 1: [0.9, 0.91]}, updates=2)
    listed = json.loads(CliRunner().invoke(app, ["runs", s3, "--json"], catch_exceptions=False).output)["runs"]
    assert [(run["state"], run["score"]) for run in listed] == [("finished", one) for one in (0.1, 0.11, 0.9, 0.91)]
    for folder in (listed[0]["path"], s3):
        CliRunner().invoke(app, ["report", folder], catch_exceptions=False)
    page = RunFolder(s3).read_bytes("report.html").decode()
    assert "algo.entropy=1 is better." in page
    assert 'href="./algo.entropy%3D0/0/report.html"' in page
    assert RunFolder(s3).read_bytes("metrics.parquet").startswith(b"PAR1")
