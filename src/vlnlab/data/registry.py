from vlnlab.core.registry import registered
from vlnlab.data.benchmark import Benchmark
from vlnlab.data.cvdn import CVDN
from vlnlab.data.r4r import R4R
from vlnlab.data.reverie import Reverie
from vlnlab.data.rxr import RxR
from vlnlab.data.soon import Soon

BENCHMARKS: dict[str, Benchmark] = {b.name: b for b in (Benchmark(), R4R(), RxR(), CVDN(), Reverie(), Soon())}


def benchmark(name: str) -> Benchmark:
    return registered(BENCHMARKS, name, "dataset")
