"""Build the Cython extensions. Everything else is declared in pyproject.toml."""

import hashlib
import os
import shlex
from concurrent.futures import ThreadPoolExecutor
from glob import glob
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.modified import newer_group

# Each extension, and the C files under csrc/ that it is built from.
EXTENSIONS = {
    "words": ["core/*", "corpus/*", "formats/vocabulary_lines"],
    "text": ["text/*", "sampling/unigram"],
    "vector_rows": ["formats/vector_*"],
    "row_index": [],
    "search": ["search/*"],
    "recommend": [],
    "line_means": ["vectors/line_means"],
    "ngrams": ["ngrams/*", "lm/estimate"],
    "arpa": ["lm/arpa_parse", "lm/score", "core/*"],
    "training_run": ["sampling/huffman"],
    "exact": ["exact/*", "sampling/unigram", "corpus/id_blocks"],
    "fast": ["fast/*", "kernels/*", "sampling/alias", "corpus/id_blocks"],
    "subwords": ["subwords/*", "formats/fasttext_dictionary"],
    "deltas": ["exchange/*"],
    "records": [],
    "delimited": [],
    "events": [],
}
# Cython's support code, which it would otherwise generate into every extension.
SHARED_MODULE = "w2vcli._native._cython_support"
# These .pyx files hold hot loops. The others only call csrc/, and compile much faster at -O1.
# The loops in records need the vectorizer, which GCC fully enables only at -O3.
OPTIMIZATION_LEVELS = dict.fromkeys(["delimited", "events", "recommend", "row_index", "words"], 2)
OPTIMIZATION_LEVELS["records"] = 3

# No -march: the kernels choose their instruction set at run time. -fno-wrapv undoes a flag that
# Python passes and that slows indexed loops.
FLAGS = ["-Icsrc", "-std=c11", "-g0", "-fno-wrapv", "-fvisibility=hidden", "-Wall"]
# The exact engine and k-means must round as word2vec.c does. The fast kernels fuse by hand.
FLAGS += ["-fno-fast-math", "-ffp-contract=off"]
# musl gives a thread 128 KB of stack. Sanitizers pad every frame, so their sizes mean nothing.
if "-fsanitize" not in os.environ.get("CFLAGS", ""):
    FLAGS.append("-Wframe-larger-than=49152")
if os.environ.get("W2V_WERROR"):
    FLAGS.append("-Werror")

JOB_COUNT = os.process_cpu_count() or 1


def find_c_files(pattern: str) -> list[str]:
    paths = sorted(glob(f"csrc/{pattern}.c"))
    if not paths:  # a shared library would link without it, and fail on import
        raise FileNotFoundError(f"csrc/{pattern}.c")
    return paths


def generate_c_files(extensions: list[Extension]) -> dict[str, list[str]]:
    """Run Cython where its output is stale, and return the C files of each extension."""
    generated = cythonize(
        extensions,
        nthreads=JOB_COUNT,
        build_dir="build/cython",
        shared_utility_qualified_name=SHARED_MODULE,
        compiler_directives={"auto_pickle": False, "show_performance_hints": False},
    )
    return {extension.name: extension.sources for extension in generated}


def get_compile_flags(source: str) -> list[str]:
    if source.startswith("csrc/"):
        return [*FLAGS, "-O3", "-Wextra"]
    return [*FLAGS, f"-O{OPTIMIZATION_LEVELS.get(Path(source).stem, 1)}"]


def read_dependencies(depfile: Path) -> list[str]:
    """Return the prerequisites of the Makefile rule that the compiler's -MMD wrote."""
    return shlex.split(depfile.read_text().replace("\\\n", " "))[1:]


class ParallelBuildExt(build_ext):  # type: ignore[misc]
    """Compile each C file once, on all CPUs, and only if it or a header that it includes changed.

    setuptools' own --parallel works per extension, so it races on the files that several share.
    """

    def build_extensions(self) -> None:
        sources = generate_c_files(self.extensions)
        largest_first = sorted(set().union(*sources.values()), key=os.path.getsize, reverse=True)
        with ThreadPoolExecutor(JOB_COUNT) as pool:
            compiled = pool.map(self.compile_source, largest_first)
            objects = dict(zip(largest_first, compiled, strict=True))
        for name, paths in sources.items():
            self.compiler.link_shared_object(
                [objects[path] for path in paths], self.get_ext_fullpath(name), libraries=["m"]
            )

    def compile_source(self, source: str) -> str:
        """Return the path of the object file."""
        flags = get_compile_flags(source)
        # Each command line has its own directory, so a new compiler or flag rebuilds the object.
        command = shlex.join([*self.compiler.compiler_so, *flags])
        directory = f"build/objects/{hashlib.sha256(command.encode()).hexdigest()[:12]}"
        path: str = self.compiler.object_filenames([source], output_dir=directory)[0]
        depfile = Path(path).with_suffix(".d")
        if (
            self.force
            or not depfile.exists()
            or newer_group(read_dependencies(depfile), path, missing="newer")
        ):
            self.compiler.compile([source], directory, extra_postargs=[*flags, "-MMD"])
        return path


extensions = [
    Extension(
        f"w2vcli._native.{name}",
        [f"w2vcli/_native/{name}.pyx"]
        + [path for pattern in patterns for path in find_c_files(pattern)],
    )
    for name, patterns in EXTENSIONS.items()
]
extensions.append(Extension(SHARED_MODULE, []))

if __name__ == "__main__":  # cythonize's worker processes import this file
    setup(ext_modules=extensions, cmdclass={"build_ext": ParallelBuildExt})
