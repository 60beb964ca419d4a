"""The progress-reporting interface. The CLI renders the reports; the default discards them."""


class Progress:
    """Receives reports on the calling thread. Subclass it to display them."""

    def start(self, stage: str, total: int | None, unit: str) -> None:
        """Start a stage and end the previous one. `total` is in `unit`s, or None if unknown."""

    def advance_to(self, done: int) -> None:
        """Report the cumulative number of units that the stage has completed."""

    def status(self, text: str) -> None:
        """Report a short status text for the stage, such as the epoch and the loss."""

    def finish(self) -> None:
        """End the current stage."""

    def note(self, message: str) -> None:
        """Report a message that the CLI prints in verbose mode."""


SILENT = Progress()
