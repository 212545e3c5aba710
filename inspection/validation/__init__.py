"""Checks stored bytes against the schema and the manifest. It shares no code with the encoder."""
