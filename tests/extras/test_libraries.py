"""Other people's libraries write the corpora, and read what becomes of them."""

import io
import json
import shutil
import sys
from unittest import mock

import numpy as np
import pytest
import soundfile
from jobs import WIENER
from signals import noisy, save, snr

import torchse

pytestmark = pytest.mark.extras
CONVERTED = *WIENER, "--rate", 8000, "--mono"


@pytest.fixture
def datasets(tmp_path, monkeypatch):
    import datasets

    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    return datasets


@pytest.fixture
def stereo(tmp_path):
    waves = [np.stack([noisy(2.00007, seed=k)] * 2, 1) for k in range(2)]
    return [save(tmp_path / f"in/{k}.{kind}", waves[k]) for k, kind in enumerate(["wav", "ogg"])]


@pytest.mark.parametrize("kind", ["recordings", "cuts"])
@pytest.mark.parametrize("options", [WIENER, CONVERTED])
def test_lhotse(cli, stereo, tmp_path, out, kind, options):
    import lhotse

    recordings = lhotse.RecordingSet.from_recordings(map(lhotse.Recording.from_file, stereo))
    segments = [lhotse.SupervisionSegment(r.id, r.id, 0.5, 1, [0, 1], "hi") for r in recordings]
    cuts = lhotse.CutSet.from_manifests(recordings, lhotse.SupervisionSet.from_segments(segments))
    {"recordings": recordings, "cuts": cuts}[kind].to_file(tmp_path / f"{kind}.jsonl.gz")
    cli("enhance", tmp_path / f"{kind}.jsonl.gz", out, *options)
    result = lhotse.load_manifest(out / f"{kind}.jsonl.gz")
    lhotse.validate(result, read_data=True)
    for item, name in zip(result, ["0.wav", "1.flac"], strict=True):
        assert item.sampling_rate == (8000 if options == CONVERTED else 16000)
        assert snr(soundfile.read(out / name, always_2d=True)[0].T, item.load_audio()) > 80


def test_an_audio_folder_that_is_moved(cli, datasets, stereo, tmp_path, out, monkeypatch):
    rows = [{"file_name": path.name, "text": path.stem} for path in stereo]
    (tmp_path / "in/metadata.jsonl").write_text("\n".join(map(json.dumps, rows)))
    cli("enhance", tmp_path / "in", out, *CONVERTED)
    moved = shutil.move(out, tmp_path / "moved")
    for name in ("torchcodec", "torchcodec.encoders"):  # it imports them, but needs neither here
        monkeypatch.setitem(sys.modules, name, mock.Mock())
    features = datasets.Features(audio=datasets.Audio(decode=False), text=datasets.Value("string"))
    result = datasets.load_dataset("audiofolder", data_dir=moved, features=features)["train"]
    assert list(result["text"]) == ["0", "1"]
    assert [soundfile.info(row["audio"]["path"]).samplerate for row in result] == [8000] * 2


def test_parquet(cli, datasets, stereo, tmp_path, out):
    cells = [{"bytes": path.read_bytes(), "path": path.name} for path in stereo]
    table = datasets.Dataset.from_dict(
        {"audio": cells, "text": ["a", "b"], "num_samples": [32001] * 2}
    )
    table.cast_column("audio", datasets.Audio(16000, decode=False)).to_parquet(
        tmp_path / "a.parquet"
    )
    cli("enhance", tmp_path / "a.parquet", out, *CONVERTED)
    result = datasets.load_dataset("parquet", data_files=str(out / "a.parquet"))["train"]
    assert result.features["audio"].sampling_rate == 8000
    assert [(row["audio"]["path"], row["text"]) for row in result] == [
        ("0.wav", "a"),
        ("1.flac", "b"),
    ]
    for row in result:
        audio, rate = soundfile.read(io.BytesIO(row["audio"]["bytes"]))
        assert (audio.shape, rate) == ((row["num_samples"],), 8000)


def test_webdataset(cli, stereo, tmp_path, out):
    import webdataset

    with webdataset.TarWriter(str(tmp_path / "a.tar")) as writer:
        for path in stereo:
            writer.write({"__key__": path.stem, path.suffix[1:]: path.read_bytes(), "txt": "hi"})
    cli("enhance", tmp_path / "a.tar", out, *CONVERTED, "--format", "flac")
    samples = list(webdataset.WebDataset(str(out / "a.tar"), shardshuffle=False))
    assert [(sample["__key__"], sample["txt"]) for sample in samples] == [
        ("0", b"hi"),
        ("1", b"hi"),
    ]
    assert soundfile.info(io.BytesIO(samples[1]["flac"])).samplerate == 8000


def test_the_callable_in_a_batched_map(datasets):
    enhance = torchse.Enhance("wiener", "cpu")
    clips = [noisy(1 + k, seed=k) for k in range(3)]
    table = datasets.Dataset.from_dict({"wave": clips})
    result = table.map(lambda batch: {"wave": enhance(batch["wave"])}, batched=True)
    np.testing.assert_allclose(result[2]["wave"], enhance(clips[2]), atol=1e-5)
