"""A failure never destroys an existing checkpoint, an existing output or a completed result."""

import errno
import fcntl
import os
import shlex
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest
from support import (
    OLD_CONTENT,
    W2V_COMMAND,
    get_error_message,
    hide_modules,
    list_files,
    run_cli,
    start_cli,
    wait_until,
)

import w2vcli
from w2vcli.errors import OutputBusyError, W2VError
from w2vcli.files.outputs import Output, open_outputs
from w2vcli.training.checkpointing import FileCheckpointer

TRAIN = ["train", "corpus.txt", "-size", "8"]
UNSHARE_MOUNTS = ["unshare", "--map-root-user", "--mount", "sh", "-c"]


def train_model(checkpoint="run.ck", resume=False, **settings):
    train_settings = w2vcli.TrainSettings(size=8, **settings)
    return w2vcli.train(
        "corpus.txt", train_settings, threads=1, checkpoint=checkpoint, resume=resume
    )


def write_outputs(*paths, contents=b"new"):
    with open_outputs(paths) as outputs:
        for output in outputs.values():
            output.write([contents])


def make_failing_call(error_code):
    def fail(*_):
        raise OSError(error_code, os.strerror(error_code))

    return fail


def run_with_mount(mount, command):
    """Run w2v after `mount`, in a private mount namespace."""
    if not shutil.which("unshare") or subprocess.call([*UNSHARE_MOUNTS, mount]):
        pytest.skip("needs a private mount namespace")
    script = f"{mount} && {shlex.join([*W2V_COMMAND, *command])}"
    return subprocess.run([*UNSHARE_MOUNTS, script], capture_output=True, check=False)


@pytest.fixture
def good_checkpoint(corpus):
    """On teardown, assert that the checkpoint is unchanged and that no other file was created."""
    train_model()
    good = Path("run.ck").read_bytes()
    yield good
    assert Path("run.ck").read_bytes() == good
    assert list_files() == ["corpus.txt", "run.ck"]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"alpha": 1e30}, "diverged"),
        ({"alpha": 30, "epochs": 1}, "diverged"),
        ({"alpha": 1e-300}, "learned nothing"),
        ({"sample": 1e-30}, "nothing to learn"),
    ],
)
def test_failed_health_check_saves_no_checkpoint(good_checkpoint, monkeypatch, settings, cause):
    monkeypatch.setattr(Output, "replace", lambda *_: pytest.fail("saved a bad model"))
    with pytest.raises(W2VError, match=cause):
        train_model(**settings)


def test_corpus_without_context_preserves_checkpoint(good_checkpoint, corpus):
    corpus.write_bytes(corpus.read_bytes().replace(b" ", b"\n"))
    assert "nothing to learn" in get_error_message(*TRAIN, "-o", "v.bin", "--checkpoint", "run.ck")


def corrupt_after_two_saves(monkeypatch, weight):
    save = FileCheckpointer.save

    def save_and_corrupt(self, model, state, progress):
        save(self, model, state, progress)
        if len(state.epochs) == 2:
            model.input_weights[:, 0] = weight

    monkeypatch.setattr(FileCheckpointer, "save", save_and_corrupt)


@pytest.mark.parametrize("weight", [1e6, float("nan")])
@pytest.mark.parametrize("has_hard_links", [True, False])
def test_late_divergence_restores_checkpoint(good_checkpoint, monkeypatch, weight, has_hard_links):
    corrupt_after_two_saves(monkeypatch, weight)
    if not has_hard_links:
        monkeypatch.setattr(os, "link", make_failing_call(errno.EPERM))
    with pytest.raises(W2VError, match="diverged"):
        train_model(window=2)


def test_late_divergence_removes_new_checkpoint(corpus, monkeypatch):
    corrupt_after_two_saves(monkeypatch, 1e6)
    with pytest.raises(W2VError, match="diverged"):
        train_model()
    assert list_files() == ["corpus.txt"]


def test_checkpoint_survives_failed_vector_write(corpus):
    with open(os.devnull) as read_only:
        run_cli(*TRAIN, "-o", "-", "--checkpoint", "run.ck", stdout=read_only, status=1)
    resumed = run_cli(*TRAIN, "-o", "v.bin", "--checkpoint", "run.ck", "--resume", "-v")
    assert b"100.0% trained" in resumed.stderr


@pytest.mark.parametrize("resume", [False, True])
@pytest.mark.parametrize("contents", [b"1 1\na \0\0\0\0\n", b"w2v checkpoint notes\n", b"w"])
def test_checkpoint_never_replaces_other_file_type(corpus, contents, resume):
    Path("live.bin").write_bytes(contents)
    with pytest.raises(W2VError, match=r"live\.bin: is not a checkpoint"):
        train_model("live.bin", resume)
    assert Path("live.bin").read_bytes() == contents
    assert list_files() == ["corpus.txt", "live.bin"]


@pytest.mark.parametrize("name", ["run.ck", "run.ck.gz"])
def test_checkpoint_replaces_empty_file_or_checkpoint(corpus, name):
    Path(name).touch()
    train_model(name, resume=True)
    second = train_model(name, window=2)
    assert (train_model(name, resume=True, window=2).matrix == second.matrix).all()


def test_lock_is_held_throughout_save(corpus, monkeypatch):
    rename, rejections = os.replace, []

    def start_competing_writer():
        with pytest.raises(OutputBusyError) as rejection:
            write_outputs("run.ck")
        rejections.append(rejection)

    def rename_with_competing_writers(*paths):
        start_competing_writer()
        rename(*paths)
        start_competing_writer()

    monkeypatch.setattr(os, "replace", rename_with_competing_writers)
    train_model(epochs=3)
    assert len(rejections) == 6


def test_stale_files_of_killed_run_are_removed(corpus):
    train_model()
    original_inode = os.stat("run.ck").st_ino
    with start_cli(*TRAIN, "-o", os.devnull, "--checkpoint", "run.ck", "-iter", "1000000") as run:
        wait_until(lambda: os.stat("run.ck").st_ino != original_inode)
    assert run.returncode == -signal.SIGKILL
    assert len(list_files()) >= 4
    train_model()
    assert list_files() == ["corpus.txt", "run.ck"]


@pytest.mark.parametrize(
    ("command", "queries"), [("similar", b"a\nunicorn\n"), ("analogy", b"a b c\na b unicorn\n")]
)
def test_failed_query_publishes_no_output(command, queries):
    Path("v.txt").write_text("4 2\na 1 0\nb 1 1\nc 0 1\nd 1 2\n")
    Path("near.tsv").write_bytes(OLD_CONTENT)
    result = run_cli(command, "v.txt", "-o", "near.tsv", input=queries, status=1)
    assert b"near.tsv: not written" in result.stderr
    assert Path("near.tsv").read_bytes() == OLD_CONTENT
    assert list_files() == ["near.tsv", "v.txt"]


def test_failed_publish_rolls_back_earlier_outputs(monkeypatch):
    rename = os.replace
    monkeypatch.setattr(
        os,
        "replace",
        lambda a, b: (make_failing_call(errno.EIO) if b.endswith("last") else rename)(a, b),
    )
    Path("old").write_bytes(OLD_CONTENT)
    with pytest.raises(W2VError, match="last: cannot write"):
        write_outputs("old", "new", "last")
    assert Path("old").read_bytes() == OLD_CONTENT
    assert list_files() == ["old"]


@pytest.mark.parametrize("error_code", [errno.EINVAL, errno.EPERM, errno.ENOTSUP, errno.EIO, 524])
@pytest.mark.parametrize(
    ("module", "call"), [(os, "fchown"), (os, "fchmod"), (os, "link"), (fcntl, "flock")]
)
def test_file_system_without_owners_modes_links_or_locks(monkeypatch, module, call, error_code):
    monkeypatch.setattr(module, call, make_failing_call(error_code))
    Path("a").write_bytes(OLD_CONTENT)
    os.chmod("a", 0o640)
    write_outputs("a", "b")
    assert Path("a").read_bytes() == b"new"
    assert os.stat("a").st_mode & 0o777 == (0o600 if call == "fchmod" else 0o640)
    assert list_files() == ["a", "b"]


def test_concurrent_writers_without_locks_do_not_corrupt_output(monkeypatch):
    monkeypatch.setattr(fcntl, "flock", make_failing_call(524))
    with open_outputs(["v"]) as outputs:
        outputs["v"].write([b"first"])
        write_outputs("v", contents=b"second")
        assert Path("v").read_bytes() == b"second"
    assert Path("v").read_bytes() == b"first"
    assert list_files() == ["v"]


def test_other_users_file_in_sticky_directory_is_rejected_early(monkeypatch):
    Path("v").write_bytes(OLD_CONTENT)
    os.chmod(".", 0o1777)
    monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    with pytest.raises(W2VError, match="only its owner"), open_outputs(["v"]):
        pytest.fail("the output was opened")


@pytest.mark.parametrize("size", [0, 3, len(OLD_CONTENT), 2**21 + 1])
def test_mount_point_is_overwritten_in_place(monkeypatch, size):
    Path("v").write_bytes(OLD_CONTENT)
    monkeypatch.setattr(os, "replace", make_failing_call(errno.EBUSY))
    contents = (bytes(range(251)) * 9000)[:size]
    write_outputs("v", contents=contents)
    assert Path("v").read_bytes() == contents
    assert list_files() == ["v"]


def test_mount_point_is_unchanged_on_full_disk(monkeypatch):
    Path("v").write_bytes(OLD_CONTENT)
    pwrite = os.pwrite

    def write_until_full(descriptor, data, offset):
        return (pwrite if offset < 50 else make_failing_call(errno.ENOSPC))(
            descriptor, data[:9], offset
        )

    monkeypatch.setattr(os, "replace", make_failing_call(errno.EBUSY))
    monkeypatch.setattr(os, "pwrite", write_until_full)
    with pytest.raises(W2VError, match="No space"):
        write_outputs("v", contents=bytes(100))
    assert Path("v").read_bytes() == OLD_CONTENT


def test_bind_mount_is_accepted_as_output_and_rejected_as_checkpoint(corpus):
    Path("host").touch()
    Path("guest").touch()
    mount = "mount --bind host guest"
    rejected = run_with_mount(mount, [*TRAIN, "-o", "v.bin", "--checkpoint", "guest", "-v"])
    assert rejected.returncode == 1
    assert rejected.stderr.startswith(b"w2v: guest: is a mount point")
    written = run_with_mount(mount, [*TRAIN, "-o", "v.bin", "--save-vocab", "guest"])
    assert written.returncode == 0
    assert Path("host").read_bytes() == run_cli("vocab", corpus).stdout
    assert list_files() == ["corpus.txt", "guest", "host", "v.bin"]


@pytest.mark.parametrize("command", ["train", "vocab", "pairs", "smooth", "phrases", "subsample"])
def test_missing_tmpdir_is_reported(old_output, monkeypatch, command):
    monkeypatch.setenv("TMPDIR", "gone")
    assert "gone: cannot make a temporary file" in get_error_message(
        command, "corpus.txt", "-o", "v.bin"
    )


def test_tmp_dir_overrides_a_missing_tmpdir(corpus, monkeypatch):
    monkeypatch.setenv("TMPDIR", "gone")
    assert run_cli("vocab", corpus, "--tmp-dir", ".").stdout.startswith(b"</s> ")


@pytest.mark.parametrize("directory", ["gone", "corpus.txt"])
def test_api_reports_unusable_tmpdir(corpus, monkeypatch, directory):
    tempfile.gettempdir()  # populates its cache
    monkeypatch.setenv("TMPDIR", directory)
    with pytest.raises(W2VError, match=f"{directory}: cannot make a temporary file"):
        train_model(None)


def test_train_rejects_output_in_input_directory(corpus):
    os.mkdir("in")
    shutil.move(corpus, "in")
    assert "in/v1.txt" in get_error_message("train", "in", "-o", "in/v1.txt", status=2)
    assert os.listdir("in") == ["corpus.txt"]


def test_missing_codec_is_reported_early_and_only_for_compressed_output():
    program = hide_modules("lzma", "bz2")
    run_cli("vocab", "-", "-o", "plain", input=b"a " * 5, program=program)
    # Reading this input would raise another error.
    message = get_error_message("vocab", "-", "-o", "v.xz", input=b"\0", program=program)
    assert "v.xz: this Python cannot" in message
    assert list_files() == ["plain"]
