"""What a stage is, and how a cascade runs its stages."""
