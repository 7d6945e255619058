description: Speech dictionary, with noise atoms trained or learnt from the recording
stages: [nmf]
