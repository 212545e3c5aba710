"""What the stages of a build do, as plain functions. Nothing here imports Beam."""
