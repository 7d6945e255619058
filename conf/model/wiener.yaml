description: "steady noise, at the highest speed and with no training"
channels: any
paper: Gerkmann and Hendriks 2012
stages: [wiener]
