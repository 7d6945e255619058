description: The best model for most recordings; the same as rdae
stages: [rdae]
