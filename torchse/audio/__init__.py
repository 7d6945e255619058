"""Reading, writing and listing recordings. Nothing here imports torch."""
