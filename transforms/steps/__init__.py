"""The steps of a build as plain functions, in the order plan, encode, write, publish. Each is safe to repeat."""
