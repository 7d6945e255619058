"""The batch engine: arrays, long recordings and whole corpora through any model."""
