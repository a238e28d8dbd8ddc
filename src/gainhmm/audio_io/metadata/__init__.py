"""Everything in a file that is not its denoised audio: tags, chapters, cover art and copied streams."""
