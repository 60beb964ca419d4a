# Sourced by the other scripts: create .venv if it is missing, and build the project into it.
# PYTHON names the interpreter; EXTRAS, such as "[test]", is set by the caller.
root=$(cd "$(dirname "$0")/.." && pwd)
bin=$root/.venv/bin
if [ ! -x "$bin/pip" ]; then
    "${PYTHON:-python3}" -m venv "$root/.venv"
fi
echo "Building w2v in $root/.venv" >&2
install_arguments="install --quiet --disable-pip-version-check --no-compile"
# An isolated build would get a new copy of Cython each time, and so would compile everything again.
"$bin/pip" $install_arguments --group "$root/pyproject.toml:build"
"$bin/pip" $install_arguments --no-build-isolation --editable "$root${EXTRAS:-}"
