"""Exit statuses, signals and atomic outputs of real processes, as make and cron need them."""

import fcntl
import os
import pty
import resource
import signal
import stat
import struct
import subprocess
import termios
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from support import (
    OLD_CONTENT,
    build_signal_command,
    generate_zipf_lines,
    get_error_message,
    list_files,
    make_resource_limiter,
    needs_linux,
    run_cli,
    start_cli,
    start_paused_training,
    wait_for_status,
    wait_until,
)

ENDLESS_TRAINING = ["train", "corpus.txt", "-o", "v.bin", "-iter", "1000000"]


@pytest.mark.parametrize(
    ("text", "flags", "cause"),
    [
        ("", "", "is empty"),
        (" \n\n", "", "is empty"),
        ("a b c a\n", "", "no word reaches --min-count 5 (the highest count is 2)"),
        ("a\nb\n" * 50, "-sample 0", "no line has two words"),
        ("a\nb\n" * 50, "-cbow 0 -hs 1", "no line has two words"),
        ("a a a a a a b\n", "", "only one word"),
        ("a b\n" * 50, "-sample 1e-30", "raise --sample"),
        (None, "-alpha 50", "diverged"),
        (None, "-alpha 50 -cbow 0", "diverged"),
        (None, "-alpha 50 -hs 1 -negative 0", "diverged"),
        (None, "-alpha 30 -iter 1", "diverged"),
        (None, "-alpha 1e300", "diverged"),
        (None, "-alpha 1e-300", "learned nothing"),
        (None, "-read-vocab missing", "missing: cannot read"),
        (None, "--report no/such/directory", "no/such/directory: cannot write"),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_train_writes_no_output_on_failure(old_output, corpus, text, flags, cause):
    if text is not None:
        corpus.write_text(text)
    assert cause in get_error_message(
        "train", corpus, "-o", "v.bin", "-save-vocab", "w", *flags.split()
    )


@pytest.mark.parametrize(
    ("size", "expected"), [(100_000, "v.bin: cannot write"), (1000, "word ids")]
)
def test_partial_write_keeps_the_old_output(old_output, size, expected):
    preexec_fn = make_resource_limiter(resource.RLIMIT_FSIZE, size)
    message = get_error_message("train", "corpus.txt", "-o", "v.bin", preexec_fn=preexec_fn)
    assert expected in message
    assert "File too large" in message


@needs_linux
def test_one_full_disk_keeps_every_old_output(old_output):
    assert "No space left" in get_error_message(
        "train", "corpus.txt", "-o", "v.bin", "--report", "/dev/full"
    )
    with open("/dev/full", "wb") as full:
        assert "standard output" in get_error_message("vocab", "corpus.txt", stdout=full)


@needs_linux
def test_memory_limit_is_reported(old_output, corpus):
    corpus.write_text(" ".join(map(str, range(20_000))))
    flags = ["-o", "v.bin", "-size", "10000", "-min-count", "1", "-threads", "1"]
    assert "memory" in get_error_message(
        "train", corpus, *flags, preexec_fn=make_resource_limiter(resource.RLIMIT_AS, 2**30)
    )


@pytest.mark.parametrize("signum", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_cleans_up_and_ends_the_process(old_output, signum):
    def restore_default_handler():
        signal.signal(signum, signal.SIG_DFL)

    result = run_cli(
        *ENDLESS_TRAINING,
        program=build_signal_command(signum),
        status=-signum,
        preexec_fn=restore_default_handler,
    )
    assert b"Traceback" not in result.stderr


def test_a_signal_does_not_wait_for_the_end_of_a_block(old_output, corpus):
    # One block would take hours with these flags.
    corpus.write_text(generate_zipf_lines(5000).replace("\n", " "))
    flags = ["-cbow", "0", "-size", "10000", "-window", "10000", "-negative", "1000"]
    run_cli(
        *ENDLESS_TRAINING,
        *flags,
        program=build_signal_command(signal.SIGTERM),
        status=-signal.SIGTERM,
    )


def test_signal_interrupts_a_blocked_read(old_output):
    with start_cli("vocab", "-", "-o", "v.bin", stdin=subprocess.PIPE) as run:
        wait_until(lambda: len(list_files()) == 3)
        wait_for_status(run, psutil.STATUS_SLEEPING)
        run.terminate()
        assert run.wait() == -signal.SIGTERM


def test_a_second_run_exits_75_and_a_killed_run_is_cleaned_up(corpus):
    with start_paused_training(*ENDLESS_TRAINING):
        assert "v.bin: another run" in get_error_message(
            "vocab", corpus, "-o", "./v.bin", status=75
        )
    assert len(list_files()) == 2
    run_cli("train", corpus, "-o", "v.bin")
    assert list_files() == ["corpus.txt", "v.bin"]


def test_closed_pipe_prints_no_error(corpus):
    with start_cli("train", corpus, "-o", "-", "--report", "r", stdout=subprocess.PIPE) as run:
        run.stdout.readline()
        run.stdout.close()
        assert run.stderr.read() == b""
        assert run.wait() == -signal.SIGPIPE
    assert list_files() == ["corpus.txt"]


@pytest.mark.parametrize("output", ["missing/v.bin", ".", "new/", "", "corpus.txt/v"])
def test_unwritable_output_is_rejected_before_reading(corpus, output):
    with start_cli("train", "-", "-o", output, stdin=subprocess.PIPE) as run:
        assert run.wait() == 1
        assert b"cannot write" in run.stderr.read()
    assert list_files() == ["corpus.txt"]


def test_an_input_is_never_overwritten(corpus):
    text = corpus.read_bytes()
    os.symlink(corpus, "soft")
    os.link(corpus, "hard")
    for inputs, output in [(corpus, "soft"), (corpus, "hard"), (".", corpus)]:
        assert "also an input" in get_error_message("vocab", inputs, "-o", output, status=2)
    with corpus.open() as file:
        assert "also an input" in get_error_message(
            "vocab", "-", "-o", corpus, stdin=file, status=2
        )
    assert corpus.read_bytes() == text


def test_a_link_is_followed_and_the_mode_is_kept(corpus):
    Path("real").write_bytes(OLD_CONTENT)
    os.chmod("real", 0o640)
    os.symlink("real", "link")
    run_cli("vocab", corpus, "-o", "link")
    assert os.readlink("link") == "real"
    assert Path("real").read_bytes() == run_cli("vocab", corpus).stdout
    assert stat.S_IMODE(os.stat("real").st_mode) == 0o640
    run_cli("vocab", corpus, "-o", "n" * 255, umask=0o027)
    assert stat.S_IMODE(os.stat("n" * 255).st_mode) == 0o640


def test_pipes_and_devices_are_written_directly(corpus):
    expected = run_cli("vocab", corpus).stdout
    os.mkfifo("fifo")
    with start_cli("vocab", corpus, "-o", "fifo") as run:
        assert Path("fifo").read_bytes() == expected
        assert run.wait() == 0
    Path("log").write_bytes(OLD_CONTENT)
    with open("log", "ab") as log:
        run_cli("vocab", corpus, "-o", "/dev/stdout", stdout=log)
    assert Path("log").read_bytes() == OLD_CONTENT + expected


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz", "zst"])
def test_compressed_output(corpus, suffix):
    run_cli("vocab", corpus, "-o", f"v.{suffix}")
    plain = run_cli("vocab", corpus).stdout
    assert Path(f"v.{suffix}").stat().st_size < len(plain) / 2
    assert run_cli("vocab", "--merge", f"v.{suffix}").stdout == plain


def test_terminal_shows_a_progress_bar_with_rate(corpus):
    master_fd, slave_fd = pty.openpty()
    fcntl.ioctl(slave_fd, termios.TIOCSWINSZ, struct.pack("4H", 24, 100, 0, 0))
    output = b""
    with start_cli(*ENDLESS_TRAINING, stderr=slave_fd), suppress(OSError):
        os.close(slave_fd)
        while b"M words/s" not in output and b"k words/s" not in output:
            output += os.read(master_fd, 1000)
    os.close(master_fd)
    assert b"training:" in output
    assert b"%|" in output


def test_control_characters_in_a_path_are_escaped():
    assert "a\\nb\\x1b[2J: cannot read" in get_error_message("vocab", "a\nb\x1b[2J")
