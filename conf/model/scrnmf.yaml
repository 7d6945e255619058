description: "learning speech atoms from the noisy recording alone"
channels: any
paper: de Fréin and Rickard
stages: [scrnmf]
