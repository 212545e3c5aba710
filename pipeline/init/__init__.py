"""`init`: drafts configs for what a path holds, and writes the first that a trial build accepts."""
