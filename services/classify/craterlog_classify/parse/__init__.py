"""What a log shows without any rule: how it ended, and the passages that may say why."""
