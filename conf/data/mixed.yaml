# How speech and noise are mixed on the fly. With --clean and --noisy, only `seconds` applies.
seconds: 3.84            # the length of an example
snr_db: [-8, 25]         # triangular, peaking two fifths of the way up
level_db: [-45, -10]     # RMS against full scale
speech_speeds: [0.875, 0.917, 1.0, 1.0, 1.04, 1.083, 1.125, 1.167]
noise_speeds: [0.667, 0.833, 1.0, 1.0, 1.0, 1.167, 1.333, 1.5]
speech_eq_db: 3.5        # spread of the random tilt and ripples
noise_eq_db: 7.0
direct_db: [-12, 15]     # the direct sound over the reverberation, where there is any
microphones: 4           # for array models
treble_db: 14.0          # the most that the speech is lifted above 4 to 7 kHz

# The share of examples that have:
babble: 0.2              # 4 to 12 talkers from the speech corpus as their noise
coloured: 0.05           # equalised Gaussian noise
second_noise: 0.4
fluctuating: 0.2         # a slowly changing noise level
reverberant: 0.1         # reverberant speech, in the target too: the models remove noise, not rooms
telephone: 0.15          # the bandwidth of an 8 kHz recording
faint_noise: 0.06        # 10 to 20 dB more SNR
speech_alone: 0.04
noise_alone: 0.03
