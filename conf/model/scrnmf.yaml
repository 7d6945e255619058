description: Convolutive speech atoms and a noise term, learnt from the recording alone
stages: [scrnmf]
