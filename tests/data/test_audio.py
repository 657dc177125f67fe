import numpy as np
import pytest
import soundfile

from data.pipeline import write


def tone(rate, seconds=0.1):
    return 0.5 * np.sin(2 * np.pi * 440 * np.arange(round(rate * seconds)) / rate)


def save(path, rate=8000, seconds=0.1, **options):
    soundfile.write(path, tone(rate, seconds), rate, **options)
    return path


@pytest.mark.parametrize(
    ("name", "subtype"), [("a.wav", "PCM_16"), ("a.WAV", "PCM_U8"), ("a.wav", "FLOAT"), ("a.flac", "PCM_24")]
)
@pytest.mark.parametrize("shape", [(800,), (None, 800), (1, 800, 1), (1, 1, 800), (1, None)])
def test_a_clip_is_read_alike_however_it_was_saved(name, subtype, shape, read, tmp_path):
    (wave,) = read(save(tmp_path / name, subtype=subtype), shape)["x"]
    assert wave.ndim == max(len(shape) - 1, 1)
    np.testing.assert_allclose(wave.ravel(), tone(8000), atol=0.01)


def test_channels_are_averaged_and_int16_takes_pcm(read, tmp_path):
    soundfile.write(tmp_path / "a.wav", np.array([[100, 300], [-32768, -32768]], np.int16), 8000)
    assert read(tmp_path, (1, 2), dtype="int16")["x"].tolist() == [[200, -32768]]


def test_a_short_clip_is_padded_with_silence(read, tmp_path):
    found = read(save(tmp_path / "a.wav"), (1, 2000))
    np.testing.assert_allclose(found["x"], [np.pad(tone(8000), (0, 1200))], atol=1e-4)
    assert "at most half" in found.notes[0]


def test_with_the_models_rate_clips_are_resampled_and_cut(read, tmp_path):
    save(tmp_path / "a.wav", 44100, seconds=0.3)
    save(tmp_path / "b.flac", 4000, seconds=0.3)
    found = read(tmp_path, (1, 800), preprocessing={"sample_rate": 8000})
    np.testing.assert_allclose(found["x"][:, 30:], [tone(8000)[30:]] * 2, atol=0.005)
    (note,) = found.notes
    assert "a.wav and 1 more is longer than the input" in note


def test_without_it_a_misfit_is_refused(refusal, tmp_path):
    save(tmp_path / "a.wav")
    assert "800 samples at 8,000 Hz, and the model takes 400 | set `prep" in refusal(tmp_path, (1, 400))
    save(tmp_path / "b.wav", 4000)
    assert "b.wav: it has the sample rate 4,000 Hz, but earlier files have 8,000 Hz" in refusal(
        tmp_path, (800,)
    )


def test_what_is_no_waveform_is_refused(refusal, tmp_path):
    assert "not a waveform" in refusal(save(tmp_path / "a.wav"), (1, 49, 10, 1))
    assert "a.wav: it is damaged" in refusal(write(tmp_path / "a.wav", b"RIFF????WAVE"), (1, 800))
    assert "no sound" in refusal(save(tmp_path / "a.wav", seconds=0), (1, 800))
