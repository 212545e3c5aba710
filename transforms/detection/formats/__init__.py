"""One parser a format. Each yields `AnnotatedImage`s, and leaves all checking to the shared code above it."""
