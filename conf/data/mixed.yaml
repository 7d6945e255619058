# How speech and noise are mixed on the fly. With --clean and --noisy, only the first two apply.
sample_rate: null        # by default the model's; 48000 also trains through its treble
seconds: 5.76            # the length of an example
snr_db: [-8, 25]         # triangular, peaking two fifths of the way up
level_db: [-45, -10]     # RMS against full scale
speech_speeds: [0.875, 0.917, 1.0, 1.0, 1.04, 1.083, 1.125, 1.167]
noise_speeds: [0.667, 0.833, 1.0, 1.0, 1.0, 1.167, 1.333, 1.5]
speech_eq_db: 3.5        # spread of the random tilt and ripples
noise_eq_db: 7.0
direct_db: [-12, 15]     # the direct sound over the reverberation, where there is any
microphones: 4           # for array models: each batch has from 2 to this many
treble_db: 14.0          # the most that the speech is lifted above 4 to 7 kHz
low_cut_hz: 50.0         # takes the corpus's own rumble out of the speech, or it would be kept
favour: []               # folders to draw more often, as in [["studio_*", 3], [street, 2]]

# Turns teach a network to keep every talker, not just the loudest one.
turns: 0.3               # the share of examples in part of which another talker speaks
turn_db: 38.0            # the most by which that talker is louder; the SNR is the quieter one's
turn_levelling: 0.8      # how much of that step, in dB, is undone for the loss: 0 none, 1 all

# The share of examples whose speech is changed into:
whispered: 0.03
high: 0.05               # a child or a shout: up to twice the pitch, with formants raised less
sung: 0.03               # notes of about 80 to 1100 Hz, on the talker's vowels
laughing: 0.01
screaming: 0.015

# The share of examples that have:
babble: 0.2              # 4 to 12 talkers from the speech corpus as their noise
coloured: 0.05           # equalised Gaussian noise
second_noise: 0.4        # a third of these start or stop within the example
fluctuating: 0.2         # a slowly changing noise level
hum: 0.04                # mains hum with its harmonics, or a whine
clicks: 0.02
rumble: 0.06
reverberant: 0.2         # speech in a room, in the target too: the models remove noise, not rooms
reverberant_noise: 0.25
telephone: 0.15          # the bandwidth of an 8 kHz recording
low_passed: 0.0          # nothing above 8 to 20 kHz, as after a codec or at a lower rate
faint_noise: 0.06        # 10 to 20 dB more SNR
speech_alone: 0.04
noise_alone: 0.03
