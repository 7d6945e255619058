description: "changing noise; a recurrent network with a complex filter"
channels: any
stages: [rdae]
