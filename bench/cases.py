"""What is timed, and the targets that trit is held to."""

from dataclasses import dataclass

TRIT = "trit"
LLAMA = "llama.cpp"
PREFILL = "prefill"
DECODE = "decode"


@dataclass(frozen=True)
class Target:
    """Lower bounds; None where there is no target."""

    share: float | None = None  # of the int8 peak in prefill, of read bandwidth in decode
    llama: float | None = None  # ratio to llama.cpp
    best: float | None = None  # ratio to the fastest peer


@dataclass(frozen=True)
class Targets:
    prefill: Target = Target()
    decode: Target = Target()


@dataclass(frozen=True)
class Case:
    """One model's shapes and one workload. Each of trit's packings is compared with a peer's fastest."""

    name: str
    model: str
    packings: dict[str, Targets]
    peer_packings: tuple[str, ...]
    prompt: int = 256
    gen: int = 32
    depth: int = 0  # tokens in the context before decode starts
    batch: int = 0  # rows per pass; 0 leaves it to the program
    rounds: int = 3  # times that the programs take turns
    repetitions: int = 1  # within one turn

    @property
    def phases(self) -> list[str]:
        return [phase for phase, tokens in ((PREFILL, self.prompt), (DECODE, self.gen)) if tokens]

    def target(self, packing: str, phase: str) -> Target:
        targets = self.packings[packing]
        return targets.prefill if phase == PREFILL else targets.decode


ONE_BIT = {"Q1_0": Targets(Target(0.70, llama=5, best=2), Target(0.65, llama=3.5, best=2.5))}
TWO_BIT = Targets(Target(0.60, llama=2), Target(0.65, llama=1.5))
TERNARY = {"PQ2_0": TWO_BIT, "Q2_0": TWO_BIT, "PTQ1_0": Targets(TWO_BIT.prefill, Target(0.50, llama=1.5))}
EIGHT_BIT = {"Q8_0": Targets(Target(llama=1.5), Target(0.75, best=1))}
K_QUANTS = {"Q4_K_M": Targets(Target(llama=1.5), Target(llama=1))}
DEEP = {"Q1_0": Targets(decode=Target(0.55, llama=2))}
FEW_ROWS = Targets(prefill=Target(0.55))

# Rounds are as many as let a run with two peers end in under half an hour on two cores.
CASES = {
    case.name: case
    for case in (
        Case("1.7b", "bonsai-1.7b", ONE_BIT, ("Q1_0",)),
        Case("8b", "bonsai-8b", ONE_BIT, ("Q1_0",), rounds=2),
        Case("27b", "bonsai-27b", ONE_BIT, ("Q1_0",), prompt=32, gen=8, rounds=2),
        Case("ternary-2b", "bonsai2-2b", TERNARY, ("Q2_0", "TQ2_0")),
        Case("ternary-27b", "bonsai2-27b", TERNARY, ("Q2_0", "TQ2_0"), prompt=32, gen=8, rounds=1),
        Case("q8", "qwen2.5-1.5b", EIGHT_BIT, ("Q8_0",)),
        Case("k-quants", "bonsai2-2b", K_QUANTS, ("Q4_K_M",)),
        Case("depth", "bonsai-1.7b", DEEP, ("Q1_0",), prompt=0, gen=16, depth=8192, rounds=1, repetitions=3),
        *(
            Case(f"rows-{rows}{suffix}", model, {packing: FEW_ROWS}, (), prompt=64, gen=0, batch=rows)
            for suffix, model, packing in (("", "bonsai-1.7b", "Q1_0"), ("-ternary", "bonsai2-2b", "PQ2_0"))
            for rows in (4, 8)
        ),
    )
}
