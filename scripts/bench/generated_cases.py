"""Seeded corpora with the repeats and skews of logs and graphs, for differential_benchmark.py.

A token such as `7_12` is item 12 of cluster 7. A generator's `scale` multiplies its line count.
"""

import random
from collections.abc import Callable, Iterator
from functools import partial
from itertools import accumulate, product

from task_scores import Case, Lines, score_hit_rate, score_overlapping_kmers, score_purity

from w2vcli import Vectors

type Generator = Callable[[random.Random, int], Lines]

GRAPH_SETTINGS = {"window": 10, "size": 128, "epochs": 1, "min_count": 1, "sample": 0}


def make_zipf_sampler(rng: random.Random, count: int, exponent: float) -> Callable[[], int]:
    weights = list(accumulate(rank**-exponent for rank in range(1, count + 1)))
    return lambda: rng.choices(range(count), cum_weights=weights)[0]


def generate_sessions(
    rng: random.Random, line_count: int, length: int = 10, noise: float = 0.4
) -> Iterator[list[str]]:
    """Yield lines over 100 clusters of 40 items. A fraction `noise` comes from any cluster."""
    sample_cluster, sample_item = make_zipf_sampler(rng, 100, 0.5), make_zipf_sampler(rng, 40, 0.8)
    for _ in range(line_count):
        topic = sample_cluster()
        clusters = (sample_cluster() if rng.random() < noise else topic for _ in range(length))
        yield [f"{cluster}_{sample_item()}" for cluster in clusters]


def generate_clicks(rng: random.Random, scale: int) -> Lines:
    """Bots repeat one id, alternate between two, or reload a real item."""
    lines = list(generate_sessions(rng, 20_000 * scale))
    for bot in range(20 * scale):
        lines += [[f"bot{bot}"] * 100, [f"ping{bot}", f"pong{bot}"] * 50, [lines[bot][0]] * 100]
    rng.shuffle(lines)
    return lines


def generate_replays(rng: random.Random, scale: int) -> Lines:
    """One item in ten is played 30 times in a row."""
    return [
        [item for item in line for _ in range(rng.choice([1] * 9 + [30]))]
        for line in generate_sessions(rng, 8000 * scale, 12, noise=0.1)
    ]


def generate_baskets(rng: random.Random, scale: int) -> Lines:
    """Short lines with quantities, and a few staples that most baskets contain."""
    baskets = []
    for line in generate_sessions(rng, 30_000 * scale, noise=0.2):
        items = line[: rng.randint(2, 10)] + rng.sample(["milk", "bread", "bag"], rng.randrange(4))
        rng.shuffle(items)
        baskets.append([item for item in items for _ in range(rng.choice([1, 1, 1, 2, 6]))])
    return baskets


def generate_traces(rng: random.Random, scale: int) -> Lines:
    """Loops over one to three of a module's 6 calls, with heavy-tailed iteration counts."""
    traces: Lines = [[] for _ in range(400 * scale)]
    for trace in traces:
        while len(trace) < 300:
            module = min(int(rng.paretovariate(1)) - 1, 14)
            body = [f"{module}_{rng.randrange(6)}" for _ in range(rng.randint(1, 3))]
            trace += body * min(int(rng.paretovariate(0.8)), 200)
    return traces


def generate_dominant_tokens(rng: random.Random, scale: int) -> Lines:
    """Three heartbeats are 70% of the tokens."""
    return [
        [
            f"beat{rng.randrange(3)}"
            if rng.random() < 0.7
            else f"{cluster if rng.random() > 0.1 else rng.randrange(30)}_{rng.randrange(20)}"
            for _ in range(40)
        ]
        for cluster in rng.choices(range(30), k=3000 * scale)
    ]


def generate_padded_lines(rng: random.Random, scale: int) -> Lines:
    """Each line has the same footer, and is padded to 40 tokens."""
    footer = [f"footer{index}" for index in range(8)]
    return [
        (line[: rng.randint(4, 20)] + footer + ["<pad>"] * 40)[:40]
        for line in generate_sessions(rng, 12_000 * scale, 20, noise=0.1)
    ]


def generate_kmers(rng: random.Random, scale: int) -> Lines:
    """The overlapping 4-mers of reads with tandem repeats."""
    units = ["".join(unit) for length in (1, 2, 3) for unit in product("ACGT", repeat=length)]
    lines = []
    for _ in range(2000 * scale):
        read = ""
        while len(read) < 100:
            read += rng.choice(units[:20]) * 20 if rng.random() < 0.03 else rng.choice(units)
        lines.append([read[start : start + 4] for start in range(len(read) - 3)])
    return lines


def generate_walks(rng: random.Random, edges: Lines, walks_per_node: int = 10) -> Lines:
    """Return uniform walks of 80 nodes on an undirected graph, as the manual's recipe does."""
    neighbors: dict[str, list[str]] = {}
    for first, second in edges:
        neighbors.setdefault(first, []).append(second)
        neighbors.setdefault(second, []).append(first)
    walks = [[node] for _ in range(walks_per_node) for node in neighbors]
    for walk in walks:
        while len(walk) < 80:
            walk.append(rng.choice(neighbors[walk[-1]]))
    return walks


def generate_community_edges(rng: random.Random, community_count: int) -> Lines:
    """Each of a community's 20 nodes starts 3 edges, and a third of the edges leave it."""
    return [
        [f"{i}_{node}", f"{rng.choice([i, i, rng.randrange(community_count)])}_{other}"]
        for i, node in product(range(community_count), range(20))
        for other in rng.sample(range(20), 3)
    ]


def generate_hub_walks(rng: random.Random, scale: int) -> Lines:
    """Three hubs touch most nodes, and a fourth is the center of a star of 100 leaves."""
    edges = generate_community_edges(rng, 50 * scale)
    edges += [[f"hub{rng.randrange(3)}", node] for node, _ in edges if rng.random() < 0.5]
    return generate_walks(rng, edges + [["star", f"leaf{leaf}"] for leaf in range(100)])


def generate_looping_walks(rng: random.Random, scale: int) -> Lines:
    """There are heavy self-loops, and components of one, two and three nodes."""
    edges = generate_community_edges(rng, 50 * scale)
    edges += [[node, node] for node, _ in edges[::30]] * 10
    for number in range(30 * scale):
        edges += [[f"single{number}"] * 2, [f"left{number}", f"right{number}"]]
        edges += [[f"{end}{number}", f"middle{number}"] for end in ("first", "last")]
    return generate_walks(rng, edges)


def _generate_seeded(generate: Generator, scale: int) -> Lines:
    return generate(random.Random(0), scale)


def list_generated_cases(scale: int = 1) -> list[Case]:
    held_out = list(generate_sessions(random.Random(1), 2000))
    hit_rate, top_5_purity = partial(score_hit_rate, held_out), partial(score_purity, k=5)
    dense = {"size": 32, "window": 10, "sample": 0}
    table: list[tuple[str, Generator, Callable[[Vectors], float], dict[str, int]]] = [
        ("clicks with bots", generate_clicks, hit_rate, {"size": 64, "negative": 15, "epochs": 10}),
        ("replayed items", generate_replays, score_purity, {}),
        ("baskets", generate_baskets, score_purity, {"size": 48, "window": 20}),
        ("traces with loops", generate_traces, top_5_purity, dense | {"negative": 15, "epochs": 2}),
        ("dominant tokens", generate_dominant_tokens, score_purity, dense),
        ("padding and boilerplate", generate_padded_lines, score_purity, {"size": 48, "sample": 0}),
        ("k-mers", generate_kmers, score_overlapping_kmers, {"size": 32, "sample": 0}),
        ("hubs", generate_hub_walks, score_purity, GRAPH_SETTINGS),
        ("self-loops and small components", generate_looping_walks, score_purity, GRAPH_SETTINGS),
    ]
    return [
        Case(name, partial(_generate_seeded, generate, scale), score, settings)
        for name, generate, score, settings in table
    ]
