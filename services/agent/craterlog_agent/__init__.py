"""Sources to chunks: files, archives, pipes, the relay and its spool."""
