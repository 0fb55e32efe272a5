"""A published model's files: in a folder, in Hugging Face's cache, or to be downloaded."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from nirtrain.errors import InputError
from nirtrain.progress import Progress

CONFIG = "config.json"
PROCESSOR = "preprocessor_config.json"
WEIGHTS = "model.safetensors"
SIGN_IN = "set HF_TOKEN to a valid token of yours"
HUB_NAME = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?:@([\w./-]+))?")
T = TypeVar("T")


@dataclass
class Files:
    name: str
    progress: Progress
    revision: str | None = None
    """The hub's commit. The first file settles it for the others."""

    def find(self, file: str) -> Path | None:
        """Return the file's path, or None if the model has no such file."""
        if match := HUB_NAME.fullmatch(self.name):
            path = self._from_hub(match[1], file, self.revision or match[2])
            self.revision = path.parent.name if path else self.revision
            return path
        if not Path(self.name).is_absolute() or not Path(self.name).is_dir():
            raise InputError(f"{self.name} is neither a folder nor a name on Hugging Face")
        path = Path(self.name, file)
        return path if path.is_file() else None

    def read(self, file: str, parse: Callable[[Path], T]) -> T:
        path = self.find(file)
        if not path:
            raise InputError(f"{self.name} has no {file}")
        try:
            return parse(path)
        except (InputError, ValueError) as error:
            problem = error if isinstance(error, InputError) else f"{path}: damaged ({error})"
            remedy = f"delete {path.parents[2]} to download it" if self.revision else "save it"
            raise InputError(f"its files describe no model: {problem}; {remedy} again") from None

    def _from_hub(self, repository: str, file: str, revision: str | None) -> Path | None:
        """Download a file. One that is in the cache is used as it is, with no request."""
        from huggingface_hub import errors, get_token, hf_hub_download, try_to_load_from_cache

        try:
            if cached := try_to_load_from_cache(repository, file, revision=revision):
                return Path(cached) if isinstance(cached, str) else None
            if file == WEIGHTS:
                self.progress.say(f"Downloading {repository} from Hugging Face.")
            return Path(hf_hub_download(repository, file, revision=revision))
        except errors.RemoteEntryNotFoundError:
            return None
        except errors.GatedRepoError:
            problem = f"is gated; ask for access on its page at Hugging Face, and {SIGN_IN}"
        except errors.RevisionNotFoundError:
            problem = f'has no revision "{revision}"; after @, name one of its commits or branches'
        except Exception as error:  # the HTTP client's come through, and the hub changes clients
            cause = error.__cause__ or error
            status = getattr(getattr(cause, "response", None), "status_code", None)
            reason = str(cause).strip().partition("\n")[0].rstrip(".")
            problem = f"is not here: could not download {file} ({reason}); check the network"
            if status in (401, 403) and get_token():
                problem = f"was refused for your token; {SIGN_IN}, or for a public model unset it"
            elif isinstance(error, errors.RepositoryNotFoundError):
                problem = "is no folder, and Hugging Face has no such model that you may read"
        raise InputError(f"{repository} {problem}")
