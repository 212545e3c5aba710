"""What happens to records between their source and the encoder: choosing, linked files and the user's code."""
