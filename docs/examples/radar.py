"""A pulse-Doppler radar's chain as one job: `python docs/examples/radar.py`.

Each pulse is compressed by FFT. An FFT across the pulses then sorts the echoes by speed, and a threshold finds them.
"""

import numpy as np

import emu
from kernels import abs, fft, gather, greater, ifft, multiply, reduce_max, transpose, where

PULSES, SAMPLES, CHIRP_SAMPLES = 64, 1024, 128
TARGETS = [(200, 5), (420, 50), (777, 23)]
"""Each a range bin and a Doppler bin."""

chirp = np.exp(1j * np.pi * np.arange(CHIRP_SAMPLES) ** 2 / CHIRP_SAMPLES)
matched_filter = np.fft.fft(chirp, SAMPLES).conj().astype(np.complex64)


def echoes():
    """Each target's is as weak as the noise."""
    noise = np.random.default_rng(0).standard_normal((PULSES, SAMPLES, 2)) @ [1, 1j] / np.sqrt(2)
    for delay, doppler in TARGETS:
        noise[:, delay : delay + CHIRP_SAMPLES] += np.outer(
            np.exp(2j * np.pi * doppler * np.arange(PULSES) / PULSES), chirp
        )
    return noise.astype(np.complex64)


def detect(job, samples):
    """The range and Doppler bins of each detection, and the Doppler spectrum at its range."""
    on_chip = {"output_region": "smc"}
    x = fft(job, samples, **on_chip)
    x = multiply(job, x, matched_filter, **on_chip)
    x = ifft(job, x, **on_chip)
    x = transpose(job, x, **on_chip)
    x = fft(job, x, **on_chip)
    strength = abs(job, x, **on_chip)
    threshold = multiply(job, reduce_max(job, strength), 0.5, core_mask=0x1)
    found = where(job, greater(job, strength, threshold, **on_chip), "int32")
    ranges = gather(job, found, 0, axis=1, core_mask=0x1)
    return found, gather(job, strength, ranges)


if __name__ == "__main__":
    with emu.Device("FT78NE").job() as job:
        found, spectra = detect(job, echoes())
    for (delay, doppler), spectrum in zip(found, spectra, strict=True):
        strength = spectrum[doppler] / np.median(spectrum)
        print(f"A target in range bin {delay}, Doppler bin {doppler}: {strength:.0f} times the noise")
    print(job.report, job.trace, sep="\n\n")
