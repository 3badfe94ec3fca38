"""A sentence encoder in ONNX, from a folder or from the Hugging Face hub."""

import hashlib
import json
import re
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .language import ModelError

INSTALL = "install the embeddings extra, with `python3 install.py embeddings` in Grainwire's folder"
MOST_TOKENS = 256  # where all-MiniLM-L6-v2's authors cut a text
_MOST_CHARACTERS = MOST_TOKENS * 32
_TOKENIZER = "tokenizer.json"
_WEIGHTS = ("onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx")
_REPOSITORY = re.compile(r"\w[\w.-]*/\w[\w.-]*")


class MissingPackageError(ModelError, ImportError):
    """A model needs a package that is not installed."""


def is_installed() -> bool:
    return all(map(find_spec, ("onnxruntime", "tokenizers", "huggingface_hub")))


class SentenceEncoder:
    """`digest` names the weights, wherever they came from."""

    def __init__(self, model: str | Path, threads: int | None) -> None:
        if not is_installed():
            raise MissingPackageError(f"MiniLM needs more packages: {INSTALL}")
        import onnxruntime

        tokenizer, weights = _files(model)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads or 0
        options.log_severity_level = 4
        # Idle threads would otherwise spin on cores that the robot has other work for.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        try:
            content = weights.read_bytes()
            self._tokenizer = _tokenizer(tokenizer)
            self._session = onnxruntime.InferenceSession(
                str(weights), options, providers=["CPUExecutionProvider"]
            )
        except Exception as error:  # neither library has a common base for its errors
            reason = str(error).partition("\n")[0]
            raise ModelError(f"cannot load the model in {tokenizer.parent}: {reason}") from error
        self.digest = hashlib.sha256(content).hexdigest()[:16]
        self._inputs = [entry.name for entry in self._session.get_inputs()]

    def encode(self, text: str) -> NDArray[np.float32]:
        """The mean of the tokens' vectors, with a length of one."""
        text = text[:_MOST_CHARACTERS].encode(errors="replace").decode()  # lone surrogates
        ids = list(self._tokenizer.encode(text).ids)
        del ids[MOST_TOKENS - 1 : -1]  # the closing token stays
        tokens = np.array([ids], dtype=np.int64)
        known = {"input_ids": tokens, "attention_mask": np.ones_like(tokens)}
        feed = {name: known.get(name, np.zeros_like(tokens)) for name in self._inputs}
        states = self._session.run(None, feed)[0][0]
        mean = states.mean(axis=0) if states.ndim == 2 else states
        return np.asarray(mean / (np.linalg.norm(mean) or 1.0), dtype=np.float32)


def _tokenizer(path: Path) -> Any:
    from tokenizers import Tokenizer

    # Set in the description, since the calls that do it differ between the library's versions.
    description = json.loads(path.read_bytes()) | {"padding": None, "truncation": None}
    tokenizer: Any = Tokenizer.from_str(json.dumps(description))
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer


def _files(model: str | Path) -> tuple[Path, Path]:
    """The tokenizer's file and the weights'."""
    folder = Path(model).expanduser()
    if folder.is_dir():
        weights = [folder / name for name in _WEIGHTS if (folder / name).is_file()]
        if not weights or not (folder / _TOKENIZER).is_file():
            raise ModelError(f"{folder} needs {_TOKENIZER} and one of {', '.join(_WEIGHTS)}")
        return folder / _TOKENIZER, weights[0]
    if isinstance(model, Path) or not _REPOSITORY.fullmatch(model):
        raise ModelError(f"there is no model folder {model}")
    # The cache comes first, so that a robot with no network starts at once.
    for cached in (True, False):
        if tokenizer := _download(model, _TOKENIZER, cached):
            for name in _WEIGHTS:
                if found := _download(model, name, cached):
                    return tokenizer, found
    raise ModelError(
        f"{model} is not a folder, and the Hugging Face hub is out of reach or has no ONNX model "
        f"of that name; without a network, name a folder with {_TOKENIZER} and model.onnx"
    )


def _download(repository: str, name: str, cached: bool) -> Path | None:
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(repository, name, local_files_only=cached))
    except Exception:  # those of the hub, of its HTTP library and of the disk
        return None
