"""Finding music that plays alone, so that `best` can pass it through."""
