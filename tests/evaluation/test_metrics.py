import numpy as np
import pesq
import pystoi
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg
from signals import delayed, noise, noisy, speech

from torchse.evaluation.metrics import METRICS, STANDARD, Unscorable, measure
from torchse.evaluation.pairs import Pair, correlation, find_delay


def pair(clean, estimate, rate=16000):
    return Pair(clean.astype(float), estimate.astype(float), rate)


def test_pesq_and_stoi_are_the_libraries():
    scored = pair(speech(4), noisy(4))
    signals = scored.clean, scored.estimate
    assert measure("pesq", scored) == measure("pesq_wb", scored) == pesq.pesq(16000, *signals, "wb")
    assert measure("pesq_nb", scored) == pesq.pesq(16000, *signals, "nb")
    assert measure("stoi", scored) == pytest.approx(pystoi.stoi(*signals, 16000))
    assert measure("estoi", scored) == pytest.approx(pystoi.stoi(*signals, 16000, True))


def test_a_perfect_copy():
    scored = pair(speech(3), speech(3))
    best = {"pesq_raw": 4.5, "stoi": 1, "snr": 100, "si_sdr": 100, "seg_snr": 35, "lsd": 0}
    assert {name: measure(name, scored) for name in best} == pytest.approx(best, abs=1e-3)


def test_known_ratios():
    clean = noise(4)
    assert measure("snr", pair(clean, 0.9 * clean)) == pytest.approx(20, abs=1e-3)
    assert measure("seg_snr", pair(clean, 0.9 * clean)) == pytest.approx(20, abs=1e-3)
    assert measure("lsd", pair(clean, 2 * clean)) == pytest.approx(6.02, abs=0.02)
    assert measure("si_sdr", pair(clean, 3 * clean + 0.3 * noise(4, seed=1))) == pytest.approx(
        20, abs=0.1
    )


def test_sdr_is_a_projection_onto_delayed_copies():
    clean = noise(0.2).astype(float)
    estimate = np.convolve(clean, [0.5, 0, 0.4])[:-2] + 0.2 * noise(0.2, seed=1)
    copies, padded = linalg.convolution_matrix(clean, 512), np.pad(estimate, (0, 511))
    target = copies @ np.linalg.lstsq(copies, padded, rcond=None)[0]
    expected = 10 * np.log10(np.sum(target**2) / np.sum((padded - target) ** 2))
    assert measure("sdr", pair(clean, estimate)) == pytest.approx(expected)


def test_pesq_of_many_utterances():
    clean = np.tile(np.append(speech(1.2)[8000:], np.zeros(8000)), 70)
    estimate = clean + noise(84, level=0.003)
    short = measure("pesq", pair(clean[:192000], estimate[:192000]))
    assert measure("pesq", pair(clean, estimate)) == pytest.approx(short, abs=0.1)


@pytest.mark.parametrize(
    ("names", "scored", "reason"),
    [
        (STANDARD, pair(np.zeros(16000), noise(1)), "reference is silent"),
        (
            ["pesq", "stoi", "estoi", "lsd", "seg_snr"],
            pair(noise(0.01), noise(0.01)),
            " 0?.?[0-9]+ m?s",
        ),
        (["stoi"], pair(np.append(noise(0.1), np.zeros(14400)), noise(1)), "0.4 s"),
        (["pesq_wb"], pair(speech(2, 8000), noisy(2, 8000), 8000), "16 kHz"),
    ],
)
def test_what_cannot_be_scored_has_a_reason(names, scored, reason):
    for name in names:
        with pytest.raises(Unscorable, match=reason):
            measure(name, scored)


@pytest.mark.extras
def test_dnsmos_is_speechmos():
    from speechmos import dnsmos

    expected = dnsmos.run(noisy(9.5).astype(float), 16000)
    scored = pair(speech(9.5), noisy(9.5))
    for scale in ("ovrl", "sig", "bak", "p808"):
        assert measure(f"dnsmos_{scale}", scored) == pytest.approx(
            expected[f"{scale}_mos"], abs=1e-4
        )


@pytest.mark.parametrize(
    ("rate", "seconds"), [(8000, 3), (10000, 3), (16000, 40), (16001, 3), (44100, 3), (48000, 3)]
)
def test_stoi_is_pystois_at_any_rate(rate, seconds):
    clean = speech(seconds, rate).astype(float)
    scored = Pair(clean, clean + noise(seconds, rate), rate)
    for name, extended in (("stoi", False), ("estoi", True)):
        expected = pystoi.stoi(clean, scored.estimate, rate, extended)
        assert measure(name, scored) == pytest.approx(expected, abs=1e-3 if rate == 16001 else 1e-9)


@pytest.mark.parametrize("value", [0, 0.1, 1e-30])
def test_a_silent_estimate_gets_the_worst_of_each_measure(value):
    muted, bad = pair(speech(3), np.full(48000, value)), pair(speech(3), noise(3, level=0.3))
    for name in STANDARD:
        assert measure(name, muted) == METRICS[name].worst
    for name in ("pesq", "stoi", "snr", "seg_snr", "si_sdr", "sdr"):
        assert measure(name, muted) < measure(name, bad)


@pytest.mark.parametrize("gain", [1, 0.02, 0.002])
def test_a_muted_half_counts_however_quiet_it_was(gain):
    clean = np.append(speech(36), gain * speech(36))
    scored = pair(clean, np.append(speech(36), np.zeros(36 * 16000)))
    assert measure("pesq", scored) == pytest.approx((4.64 + 1) / 2, abs=0.01)
    assert measure("stoi", scored) == pytest.approx(0.5, abs=0.02)


def test_a_rooms_noise_in_a_long_pause_is_not_speech():
    clean = np.append(speech(18), noise(18, level=1e-4))
    assert measure("pesq", pair(clean, np.append(speech(18), np.zeros(18 * 16000)))) > 4.6


@given(st.integers(1, 600_000), st.integers(-50, 0), st.integers(0, 50))
def test_correlation_in_blocks(length, earliest, latest):
    first, second = (noise(40, seed=k)[:length].astype(float) for k in range(2))
    padded = np.pad(second, 50)
    expected = [first @ padded[50 + lag :][:length] for lag in range(earliest, latest + 1)]
    np.testing.assert_allclose(correlation(first, second, earliest, latest), expected, atol=1e-9)


@pytest.mark.parametrize("delay", [0, 2, 480, 4000])
@pytest.mark.parametrize("level", [0.001, 0.1])
def test_a_delay_is_found_and_none_is_invented(delay, level):
    estimate = delayed(speech(4), delay) + noise(4, level=level)
    found = find_delay(speech(4), estimate, 16000)
    assert found == delay or (delay, found) == (2, 0) and level > 0.01
    assert find_delay(speech(4), noise(4), 16000) == 0
