"""Print docs/reference.md, from each command's --help. A test checks that the two agree."""

import click

from w2vcli.cli import w2v


def main() -> None:
    print("# Command reference\n")
    print("This is `w2v COMMAND --help`, written by `scripts/reference.py > docs/reference.md`.")
    group = click.Context(w2v, info_name="w2v", terminal_width=100, **w2v.context_settings)
    for name, command in w2v.commands.items():
        context = click.Context(command, group, name, **command.context_settings)
        print(f"\n## {name}\n\n```text\n{context.get_help()}\n```")


if __name__ == "__main__":
    main()
