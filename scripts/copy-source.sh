# Sourced by scripts that need a separate build: copy the tracked files to $temp_directory/source,
# and change to that directory. The build in the clone is not modified.
temp_directory=$(mktemp -d)
trap 'rm -rf "$temp_directory"' EXIT
mkdir "$temp_directory/source"
git -C "$root" ls-files -z |
    tar -C "$root" --null -T - -cf - |
    tar -C "$temp_directory/source" -xf -
cd "$temp_directory/source"
