"""RxR: long instructions in English, Hindi and Telugu (Ku et al., 2020)."""

from collections.abc import Iterator

from vlnlab.core.files import as_id
from vlnlab.data.benchmark import Benchmark, as_number
from vlnlab.data.records import Prediction, Record, Row, angle, viewpoints


class RxR(Benchmark):
    name = "rxr"
    patterns = (
        "RxR/rxr_{split}_guide.jsonl.gz",
        "RxR/rxr_{split}_guide.jsonl",
        "RxR/annotations/rxr_{split}_guide_enc_xlmr.jsonl",
        "RxR/rxr_{split}_standard_public_guide.jsonl.gz",
        "RxR/annotations/rxr_{split}_standard_public_guide_enc_xlmr.jsonl",
    )
    source = "https://github.com/google-research-datasets/RxR, the guide annotations"
    json_lines = True
    id_field = "instruction_id"

    def parse(self, row: Row) -> Iterator[Record]:
        if "instr_ids" in row:  # HAMT's pretraining flavour
            yield from super().parse(row)
            return
        number = as_id(row["instruction_id"])
        tokens = row.get("instr_encoding")
        text = [] if tokens and "instruction" not in row else [row["instruction"]]
        yield Record(
            f"{as_id(row['path_id'])}_{number}" if "path_id" in row else number,
            as_id(row["scan"]),
            viewpoints(row["path"]),
            angle(row["heading"]),
            text,
            tokens,
            language=row.get("language"),
            submit_as=number,
        )

    def submission_row(self, record: Record, answer: Prediction) -> Row:
        return {"instruction_id": as_number(record.submit_as or record.id), "path": answer.path}

    def check_row(self, row: Row) -> None:
        if not isinstance(row["instruction_id"], int) or not all(isinstance(x, str) for x in row["path"]):
            raise ValueError("instruction_id must be an integer, and path a list of viewpoints")
