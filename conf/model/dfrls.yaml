description: "one microphone near the talker and one near the noise"
channels: 2
paper: Gabrea and Tadj
stages: [dfrls]
