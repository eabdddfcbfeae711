"""Messages for code that is written for PyTorch, or that keeps traced values in NumPy's own arrays."""

from __future__ import annotations

import traceback

USE_TORCH_COMPILE = 'to compile PyTorch\'s own functions and methods, use torch.compile(f, backend="pw")'
TORCH_KEYWORDS = {
    "dim": "axis=",
    "dims": "axis=",
    "keepdim": "keepdims=",
    "unbiased": "ddof=",
    "correction": "ddof=",
    "device": "nothing",
}


def _advise(error: Exception) -> str:
    text = str(error)
    for keyword, own in TORCH_KEYWORDS.items():
        if f"unexpected keyword argument '{keyword}'" in text:
            return f"pw.jit traces NumPy's spellings, so write {own} for {keyword}=; {USE_TORCH_COMPILE}"
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    if text in ("'int' object is not callable", "'Size' object is not callable") and "size" in frame.f_code.co_names:
        return f"as in NumPy, x.size is a number, so write x.shape[0] for x.size(0); {USE_TORCH_COMPILE}"
    if text == "setting an array element with a sequence.":
        return "a NumPy array cannot hold a traced value, so make the array with pw.zeros, pw.asarray or np.zeros_like"
    return ""


def explain_idiom(error: Exception) -> None:
    """Adds the way round to an error that Python or NumPy has raised without asking the tracer."""
    if USE_TORCH_COMPILE not in str(error) and (advice := _advise(error)):
        error.args = (f"{str(error).rstrip('.')}; {advice}",)
