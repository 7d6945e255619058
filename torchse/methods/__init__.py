"""The methods: the maths as functions, and a thin `Stage` on top of each."""
