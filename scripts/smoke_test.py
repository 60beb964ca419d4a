"""Check that the w2v on PATH trains, queries and has its scripts. It needs nothing from a clone."""

import random
import subprocess
import tempfile
from pathlib import Path


def main() -> None:
    rng = random.Random(0)
    lines = (
        " ".join(f"{topic}_{rng.randrange(10)}" for _ in range(12)) + "\n"
        for topic in rng.choices(range(10), k=4000)
    )
    with tempfile.TemporaryDirectory() as directory:

        def run_command(command: str) -> str:
            return subprocess.check_output(command.split(), cwd=directory, text=True)

        Path(directory, "text").write_text("".join(lines))
        run_command("word2phrase -train text -output corpus.gz")
        for trainer in ("w2v train", "word2vec -cbow 0 --engine exact -threads 1"):
            run_command(f"{trainer} -train corpus.gz -output vectors -sample 0")
            neighbors = sorted(run_command("w2v similar vectors 3_0 -k 9").split()[1::3])
            if neighbors != [f"3_{number}" for number in range(1, 10)]:
                raise SystemExit(f"{trainer}: expected neighbors 3_1 to 3_9, got {neighbors}")
        run_command("w2v smooth text --arpa model")
        run_command("w2v perplexity model text")
        print(run_command("w2v --version").strip(), "works")


if __name__ == "__main__":
    main()
