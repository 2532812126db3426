"""Typesetting. Content reaches the fixed template as JSON, so no text is ever read as markup."""

import json
from collections.abc import Sequence
from importlib import resources
from pathlib import Path
from tempfile import TemporaryDirectory

import matplotlib
import typst

from calibkit import __version__
from calibkit.report.blocks import Block, Picture
from calibkit.report.figures.style import house_style
from calibkit.report.text import TONES
from calibkit_surrogates.hdf5 import write_atomically


def write_pdf(path: Path, title: str, blocks: Sequence[Block]) -> None:
    with TemporaryDirectory(prefix="calibkit-report-") as name:
        folder = Path(name)
        content = {
            "title": title,
            "version": __version__,
            "tones": TONES,
            "blocks": [_describe(block, folder / f"{k}.pdf") for k, block in enumerate(blocks)],
        }
        (folder / "content.json").write_text(json.dumps(content))
        template = folder / "report.typ"
        template.write_bytes(resources.files("calibkit.report").joinpath("report.typ").read_bytes())
        fonts = str(Path(matplotlib.get_data_path()) / "fonts" / "ttf")
        document = typst.compile(str(template), root=name, font_paths=[fonts])
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, document)


@house_style()
def _describe(block: Block, figure_path: Path) -> dict[str, object]:
    kind = type(block).__name__.lower()
    if not isinstance(block, Picture):
        return {"kind": kind, **vars(block)}
    block.figure.savefig(figure_path, dpi=200)
    width, height = block.figure.get_size_inches().tolist()
    size = {"width": width, "height": height}
    return {"kind": kind, "caption": block.caption, "file": figure_path.name, **size}
