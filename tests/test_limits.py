"""Files far beyond real use are refused by name, within a cap on memory."""

import gzip
import os
import subprocess
import sys

from vlnlab.core.files import write_json

READ = """
import resource, sys
from pathlib import Path
from vlnlab.core.errors import InputError
from vlnlab.core.files import read_records, read_yaml
from vlnlab.world.graph import read_graph
resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
for path in sorted(Path(sys.argv[1]).iterdir()):
    try:
        (read_yaml if path.suffix == ".yaml" else read_graph if "graph" in path.name else read_records)(path)
    except InputError as error:
        print(str(error).removeprefix(sys.argv[1] + "/"))
"""


def test_each_limit(tmp_path):
    (tmp_path / "bomb.json.gz").write_bytes(gzip.compress(b" " * (1 << 24)) * 200)
    (tmp_path / "deep.json").write_text("[" * 100_000)
    (tmp_path / "deep.yaml").write_text("a: " + "[" * 5000)
    (tmp_path / "loop.yaml").write_text("a: &a [*a]")
    levels = (f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 10)}]" for n in range(1, 12))
    (tmp_path / "laughs.yaml").write_text("\n".join(["a0: &a0 [x]", *levels]))
    write_json(tmp_path / "graph.json", [{}] * 10_001)
    for name, size in {"huge.json": 9 << 30, "large.json": 2 << 30, "huge.yaml": 2 << 20}.items():
        (tmp_path / name).touch()
        os.truncate(tmp_path / name, size)
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run(
        [sys.executable, "-c", READ, tmp_path], capture_output=True, text=True, env=environment, check=True
    )
    messages = dict(line.split(": ", 1) for line in done.stdout.splitlines())
    assert set(messages) == {file.name for file in tmp_path.iterdir()}
    assert all(
        "limit of" in messages[name] for name in ("bomb.json.gz", "laughs.yaml", "graph.json", "huge.json", "huge.yaml")
    )
    assert "memory" in messages["large.json"]
