"""I/O failures in training print one line, keep the old output and leave no temporary file."""

import gzip
import os
import resource
import shlex
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from support import (
    W2V_COMMAND,
    generate_zipf_lines,
    get_error_message,
    make_resource_limiter,
    run_cli,
    start_paused_training,
)

TRAIN = ["train", "corpus.txt", "-o", "v.bin"]
UNSHARE_MOUNTS = ["unshare", "--map-root-user", "--mount"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("-o small/old", "small/old: cannot write"),
        ("--checkpoint small/old", "small/old: cannot write"),
        ("--tmp-dir small", "small: cannot store the corpus's word ids"),
    ],
)
def test_full_disk_keeps_the_old_file(old_output, corpus, flags, message):
    corpus.write_text(generate_zipf_lines(50_000))
    mount = "mkdir small && mount -t tmpfs -o size=32k tmpfs small"
    if not shutil.which("unshare") or subprocess.call([*UNSHARE_MOUNTS, "sh", "-c", mount]):
        shutil.rmtree("small", ignore_errors=True)
        pytest.skip("needs a small file system in a mount namespace of its own")
    os.rmdir("small")
    old_content = b"w2v checkpoint 1\n"
    Path("old").write_bytes(old_content)
    train = shlex.join(
        [*W2V_COMMAND, *TRAIN[:2], *TRAIN[2 + 2 * flags.startswith("-o") :], *flags.split()]
    )
    script = f"{mount} && cp old small/old; {train}; echo $?; ls -A small; cat small/old"
    result = subprocess.run([*UNSHARE_MOUNTS, "sh", "-c", script], capture_output=True, check=True)
    os.rmdir("small")
    os.remove("old")
    assert result.stdout == b"1\nold\n" + old_content
    (line,) = result.stderr.decode().splitlines()
    assert f"{message}: No space left" in line


def test_checkpoint_over_the_file_size_limit_is_reported(old_output):
    preexec_fn = make_resource_limiter(resource.RLIMIT_FSIZE, 300_000)
    message = get_error_message(*TRAIN, "--checkpoint", "run.ck", preexec_fn=preexec_fn)
    assert "run.ck: cannot write: File too large" in message


@pytest.mark.parametrize("flag", ["--checkpoint", "--save-vocab"])
def test_removed_output_directory_is_reported(old_output, flag):
    os.mkdir("directory")
    with start_paused_training(*TRAIN, flag, "directory/file") as run:
        os.rename("directory", "gone")
        run.send_signal(signal.SIGCONT)
        last_line = run.stderr.readlines()[-1]
        assert run.wait() == 1
    shutil.rmtree("gone")
    assert last_line.startswith(b"w2v: directory/file: cannot write")


def test_truncated_compressed_corpus_is_reported(old_output, corpus):
    corpus.write_bytes(gzip.compress(corpus.read_bytes())[:-100])
    assert "corpus.txt: the compressed file is truncated" in get_error_message(
        *TRAIN, "--checkpoint", "run.ck"
    )


@pytest.mark.parametrize("flags", ["--resume --checkpoint", "--init-from"])
def test_corrupt_checkpoint_is_reported_and_unchanged(old_output, flags):
    run_cli("train", "corpus.txt", "-o", os.devnull, "--checkpoint", "run.ck")
    data = bytearray(Path("run.ck").read_bytes())
    data[-1000] ^= 1
    Path("run.ck").write_bytes(data)
    assert "run.ck: the checkpoint is damaged" in get_error_message(
        *TRAIN, *flags.split(), "run.ck"
    )
    assert Path("run.ck").read_bytes() == data
    os.remove("run.ck")


def test_missing_temporary_directory_is_reported(old_output):
    assert "missing: cannot make a temporary file" in get_error_message(
        *TRAIN, "--tmp-dir", "missing"
    )
