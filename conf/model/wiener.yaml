description: Statistical baseline for steady noise; needs no training and is the fastest
stages: [wiener]
