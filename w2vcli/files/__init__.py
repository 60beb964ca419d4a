"""Input and output: files, directories, pipes and compression."""
