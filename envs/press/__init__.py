"""Press: messages, what they commit a power to, what each power remembers, and the phase that holds it all."""
