"""tiktoken's vocabularies, in tiktoken's own cache. Only `download` touches the network."""

import hashlib
import os
import tempfile
from pathlib import Path

from msgspec import Struct


class Vocabulary(Struct, frozen=True):
    name: str
    sha256: str

    @property
    def url(self) -> str:
        return f"https://openaipublic.blob.core.windows.net/encodings/{self.name}.tiktoken"

    @property
    def path(self) -> Path | None:
        """Where tiktoken looks for it. None when its cache is switched off."""
        default = os.path.join(tempfile.gettempdir(), "data-gym-cache")
        folder = os.environ.get("TIKTOKEN_CACHE_DIR", os.environ.get("DATA_GYM_CACHE_DIR", default))
        return Path(folder, hashlib.sha1(self.url.encode()).hexdigest()) if folder else None

    def is_cached(self) -> bool:
        """tiktoken would fetch a damaged copy anew, with no time limit, so the content is checked too."""
        try:
            return self.path is not None and hashlib.sha256(self.path.read_bytes()).hexdigest() == self.sha256
        except OSError:
            return False


VOCABULARIES = (  # the best first
    Vocabulary("o200k_base", "446a9538cb6c348e3516120d7c08b09f57c36495e2acfffe59a5bf8b0cfb1a2d"),
    Vocabulary("cl100k_base", "223921b76ee99bde995b7ff738513eef100fb51d18c93597a113bcffe865b2a7"),
)
