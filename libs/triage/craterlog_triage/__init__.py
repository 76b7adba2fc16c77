"""Two toolchains compared: verdicts, groups, coverage and the retry list."""
