"""The word error rate of a Whisper model."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from tqdm import tqdm

from torchse.audio.reading import read_mono
from torchse.errors import UsageError, one_line, require, require_extra
from torchse.evaluation.scores import Row
from torchse.evaluation.transcripts import Transcripts

DEFAULT_MODEL = "openai/whisper-small"
RATE, WINDOW_SECONDS = 16000, 30


class WordErrors:
    """`model` is a hub id or a folder. Without a `language`, Whisper guesses it for each file."""

    def __init__(
        self,
        transcripts: Path,
        model: str | None = None,
        language: str | None = None,
        device: str | None = None,
    ) -> None:
        self.transcripts, model = Transcripts(transcripts), model or DEFAULT_MODEL
        require_extra("wer", "transformers", "jiwer")
        import transformers

        from torchse.devices import choose_device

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
        tokenizer = self.processor.tokenizer
        is_english = (language or "en").lower() in ("en", "english")
        self.normalise = tokenizer.normalize if is_english else tokenizer.basic_normalize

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
            row.words = len(said.split())
            versions += [
                (row, prefix, path, said)
                for prefix, path in (("", row.estimate), ("noisy_", row.noisy))
                if path
            ]
        require(bool(versions), "none of the files has a transcript")
        texts = tqdm(
            self.heard(path for _, _, path, _ in versions),
            "recognising",
            len(versions),
            leave=False,
            disable=None,
        )
        for (row, prefix, _, said), heard in zip(versions, texts, strict=True):
            row.heard[f"{prefix}heard"], row.scores[f"{prefix}wer"] = (
                heard,
                100 * jiwer.wer(said, self.normalise(heard)),
            )

    def _said(self, *names: str) -> str:
        """A file's transcript, with case, punctuation, numbers and spelling made uniform.

        Raises `LookupError` with the reason if there is none.
        """
        if not (words := self.normalise(self.transcripts.of(*names)).strip()):
            raise LookupError("it is empty")
        return words

    def heard(self, paths: Iterable[Path]) -> Iterator[str]:
        """Short files go in batches, and a long one alone, through Whisper's own long form."""
        batch: list[np.ndarray] = []
        for wave in (read_mono(path, RATE) for path in paths):
            is_long = len(wave) > WINDOW_SECONDS * RATE
            if batch and (is_long or len(batch) == self.batch_size):
                yield from self._decode(batch)
                batch = []
            if is_long:
                yield from self._decode([wave], truncation=False, padding="longest")
            else:
                batch.append(wave)
        if batch:
            yield from self._decode(batch)

    def _decode(self, waves: list[np.ndarray], **framing: object) -> list[str]:
        inputs = self.processor(
            waves, sampling_rate=RATE, return_tensors="pt", return_attention_mask=True, **framing
        )
        try:
            tokens = self.model.generate(
                **inputs.to(self.device, self.model.dtype),
                return_timestamps=bool(framing),
                **self.options,
            )
        except ValueError as error:  # such as an unknown language
            raise UsageError(one_line(error).partition(". ")[0]) from error
        return [
            text.strip() for text in self.processor.batch_decode(tokens, skip_special_tokens=True)
        ]
