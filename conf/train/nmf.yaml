defaults: [dictionary, _self_]
atoms: {speech: 16}      # without ENMF's blocks, a larger speech dictionary starts to fit the noise
