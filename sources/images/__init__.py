"""Images and their annotations: from each format into one box type, and from there into records."""
