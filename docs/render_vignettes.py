"""A MkDocs hook that runs each vignette and makes a page of its text, code, output and figures."""

import io
import re
import warnings
from collections.abc import Iterator
from contextlib import redirect_stdout
from pathlib import Path

import matplotlib.pyplot as plt
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

import pyfairml as pf

VIGNETTES = Path(__file__).resolve().parents[1] / "vignettes"
_NOT_RUN = (
    "!!! note\n    This page shows no output, because its data was not at hand when the manual "
    "was built. See [Data sets](../datasets.md)."
)


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Add a page, and its images, for each script in vignettes/."""
    plt.switch_backend("Agg")
    for script in sorted(VIGNETTES.glob("*.py")):
        images: dict[str, bytes] = {}
        page = "\n\n".join(_blocks(script, images))
        for name, content in {f"{script.stem}.md": page, **images}.items():
            files.append(File.generated(config, f"vignettes/{name}", content=content))
    return files


def _blocks(script: Path, images: dict[str, bytes]) -> Iterator[str]:
    source = script.read_text(encoding="utf-8")
    runs = all(map(_at_hand, re.findall(r'datasets\.load\("([^"]+)"\)', source)))
    scope = {"__name__": "__main__"}
    _, *parts = re.split(r"^# %%(.*)\n", source, flags=re.MULTILINE)
    for kind, cell in zip(parts[::2], parts[1::2], strict=True):
        if "[markdown]" in kind:
            yield re.sub(r"^# ?", "", cell.strip(), flags=re.MULTILINE)
            continue
        yield f"```python\n{cell.strip()}\n```"
        if runs and (printed := _run(cell, script, scope)):
            yield f"````text\n{printed}\n````"
        for number in plt.get_fignums():
            name, image = f"{script.stem}-{len(images) + 1}.png", io.BytesIO()
            plt.figure(number).savefig(image, format="png", dpi=110)
            images[name] = image.getvalue()
            yield f"![The figure that the code above draws]({name})"
        plt.close("all")
    if not runs:
        yield _NOT_RUN


def _at_hand(name: str) -> bool:
    try:
        pf.datasets.load(name)
    except pf.FairModelError:
        return False
    return True


def _run(cell: str, script: Path, scope: dict[str, str]) -> str:
    """What a cell prints, with the library's warnings where they arise."""
    printed = io.StringIO()
    with redirect_stdout(printed), warnings.catch_warnings():
        warnings.showwarning = lambda text, kind, *_: print(f"{kind.__name__}: {text}")
        exec(compile(cell, script, "exec"), scope)
    return printed.getvalue().strip("\n")
