"""Lets a build keep what the published version, or a build that died, has already done."""
