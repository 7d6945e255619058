"""The built-in stages. Each module holds the one stage of its name."""
