import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from torchse.dsp.limiter import limit_peaks
from torchse.dsp.masked import frame_mean, length_mask, reverse, smooth_bins, smooth_frames
from torchse.dsp.stft import istft, power, root_hann, stft, valid_frames


def random(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0), dtype=torch.float64)


@given(st.integers(1, 700), st.sampled_from([(64, 32), (64, 16), (96, 16)]))
def test_stft_round_trip_is_exact(samples, framing):
    (n_fft, hop), wave = framing, random(2, samples)
    window = root_hann(n_fft, wave)
    spectrum = stft(wave, window, hop)
    longer = torch.cat([spectrum, spectrum], 1)
    assert spectrum.shape[1] == valid_frames(torch.tensor([samples]), longer, hop).sum()
    torch.testing.assert_close(istft(spectrum, window, hop, samples), wave)


def test_stft_matches_pytorch():
    wave = random(2, 2048)
    window = torch.hann_window(512, dtype=wave.dtype).sqrt()
    expected = torch.stft(wave, 512, 256, window=window, pad_mode="constant", return_complex=True)
    spectrum = stft(wave, root_hann(512, wave), 256)
    torch.testing.assert_close(spectrum, expected.mT)
    torch.testing.assert_close(power(spectrum), expected.mT.abs() ** 2)


def test_stft_gradients():
    wave = random(1, 21).requires_grad_()
    window = root_hann(8, wave)
    assert torch.autograd.gradcheck(lambda x: istft(stft(x, window, 4) ** 2, window, 4, 21), wave)


@given(st.lists(st.integers(1, 9), min_size=1, max_size=4))
def test_masked_operations_see_only_a_clips_own_frames(lengths):
    values = random(len(lengths), 9, 3)
    valid = length_mask(torch.tensor(lengths), 9, values.dtype)[..., None]
    flipped, means = reverse(values, valid), frame_mean(values, valid)
    for row, length in enumerate(lengths):
        assert torch.equal(flipped[row, :length], values[row, :length].flip(0))
        torch.testing.assert_close(means[row, 0], values[row, :length].mean(0))
    assert torch.equal(reverse(flipped, valid), values)


def test_smoothing_weights():
    spike = torch.zeros(1, 3, 3)
    spike[0, 1, 1] = 1
    assert smooth_frames(spike, 0.2)[0, :, 1].tolist() == pytest.approx([0.2, 0.6, 0.2])
    assert smooth_bins(spike, 0.2)[0, 1].tolist() == pytest.approx([0.2, 0.6, 0.2])


def test_limiter_scales_smoothly_and_only_near_the_peak():
    audio = 0.5 * torch.sin(0.3 * torch.arange(1, 4001.0))[None, None]
    audio[..., 2000:2100] *= 3
    gain = limit_peaks(audio, 80) / audio
    assert (audio * gain).abs().max() <= 1
    assert gain.diff().abs().max() < 0.005
    assert (gain[..., :1700] == 1).all() and (gain[..., 2400:] == 1).all()
