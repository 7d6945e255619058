"""The word error rate of a Whisper model."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from tqdm import tqdm

from torchse.audio.spool import Track, spooled
from torchse.errors import UsageError, one_line, require, require_extra
from torchse.evaluation.scores import Row
from torchse.evaluation.transcripts import Transcripts
from torchse.evaluation.words import is_english, plain_words

DEFAULT_MODEL = "openai/whisper-small"
RATE = 16000
WINDOW_SECONDS = 30
PIECE_SECONDS = 300  # of a long file, which bounds the memory
PAUSE_SAMPLES = RATE // 5


class WordErrors:
    """`model` is a hub id or a folder. Without a `language`, Whisper guesses it for each file."""

    def __init__(
        self,
        transcripts: Path,
        model: str | None = None,
        language: str | None = None,
        device: str | None = None,
    ) -> None:
        self.transcripts = Transcripts(transcripts)
        model = model or DEFAULT_MODEL
        require_extra("wer", "transformers", "jiwer")
        import transformers
        from transformers.models.whisper.english_normalizer import EnglishTextNormalizer

        from torchse.engine.devices import choose_device

        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self.device = choose_device(device)[0]
        try:
            kind = transformers.AutoConfig.from_pretrained(model).model_type
            require(kind == "whisper", f"it is a {kind} model")
            self.processor = transformers.WhisperProcessor.from_pretrained(model)
            self.model = transformers.WhisperForConditionalGeneration.from_pretrained(model)
        except (OSError, ValueError) as error:
            raise UsageError(f"can't load {model} as Whisper: {one_line(error)}") from error
        self.model.to(self.device)
        self.batch_size = 32 if self.device.type == "cuda" else 8
        is_multilingual = getattr(self.model.generation_config, "is_multilingual", False)
        self.options = (
            {"language": language and language.lower(), "task": "transcribe"}
            if is_multilingual
            else {}
        )
        self.language = language
        spellings = self.processor.tokenizer.english_spelling_normalizer or {}
        self._english = EnglishTextNormalizer(spellings)
        self._decode([np.zeros(RATE, np.float32)], max_new_tokens=1)  # mistakes show at once

    def _normalised(self, text: str, transcript: str) -> str:
        """With case and punctuation made uniform and, in English, numbers and spelling."""
        return plain_words(self._english(text) if is_english(self.language, transcript) else text)

    def score(self, rows: list[Row]) -> None:
        """Add `wer`, in percent, to the rows that have a transcript."""
        import jiwer

        versions = []
        for row in rows:
            try:
                said = self._said(row.reference_name, row.file)
            except LookupError as error:
                row.missing["wer"] = f"no transcript: {error}"
                continue
            row.words = len(self._normalised(said, said).split())
            versions += [
                (row, prefix, path, said)
                for prefix, path in (("", row.estimate), ("noisy_", row.noisy))
                if path
            ]
        require(bool(versions), "none of the files has a transcript")
        results = tqdm(
            self.heard(path for _, _, path, _ in versions),
            "recognising",
            len(versions),
            leave=False,
            disable=None,
        )
        for (row, prefix, _, said), heard in zip(versions, results, strict=True):
            reference, guess = (self._normalised(text, said) for text in (said, heard))
            row.heard[f"{prefix}heard"] = heard
            row.scores[f"{prefix}wer"] = 100 * jiwer.wer(reference, guess)

    def _said(self, *names: str) -> str:
        """Raises `LookupError` with the reason if the file has no transcript."""
        said = self.transcripts.of(*names)
        if not self._normalised(said, said):
            raise LookupError("it is empty")
        return said

    def heard(self, paths: Iterable[Path]) -> Iterator[str]:
        """Short files go in batches, and a long one alone, through Whisper's own long form."""
        batch: list[np.ndarray] = []
        for path in paths:
            with spooled(path, RATE) as ((wave, *_), _):
                is_long = len(wave) > WINDOW_SECONDS * RATE
                if batch and (is_long or len(batch) == self.batch_size):
                    yield from self._decode(batch)
                    batch = []
                if is_long:
                    yield " ".join(self._decode([piece])[0] for piece in _pieces(wave))
                else:
                    batch.append(np.asarray(wave))
        if batch:
            yield from self._decode(batch)

    def _decode(self, waves: list[np.ndarray], **options: object) -> list[str]:
        is_long = len(waves[0]) > WINDOW_SECONDS * RATE
        framing = {"truncation": False, "padding": "longest"} if is_long else {}
        inputs = self.processor(
            waves, sampling_rate=RATE, return_tensors="pt", return_attention_mask=True, **framing
        )
        try:
            tokens = self.model.generate(
                **inputs.to(self.device, self.model.dtype),
                return_timestamps=is_long,
                **self.options | options,
            )
        except ValueError as error:  # such as an unknown language
            raise UsageError(one_line(error).partition(". ")[0]) from error
        texts = self.processor.batch_decode(tokens, skip_special_tokens=True)
        # Whisper makes words up for silence.
        return [
            text.strip() if np.ptp(wave) else "" for text, wave in zip(texts, waves, strict=True)
        ]


def _pieces(track: Track) -> Iterator[np.ndarray]:
    """Each ends in the quietest moment of its last window."""
    while len(track) > PIECE_SECONDS * RATE:
        piece = np.asarray(track[: PIECE_SECONDS * RATE])
        ending = piece[-WINDOW_SECONDS * RATE :].reshape(-1, PAUSE_SAMPLES)
        end = len(piece) - ending.size + int(ending.var(1).argmin()) * PAUSE_SAMPLES
        yield piece[:end]
        track = track[end:]
    yield np.asarray(track)
