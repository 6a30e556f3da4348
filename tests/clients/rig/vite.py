"""A real Vite dev server with its default settings, as the app inside a sandbox."""

from pathlib import Path

from support.ports import free_port, is_listening
from support.process import Process, tool

from . import HERE

_PAGE = '<!doctype html><h1></h1><script type="module" src="/main.js"></script>'
_MODULE = "document.querySelector('h1').textContent = {!r}\nimport.meta.hot.accept()\n"


class Vite(Process):
    address = "127.0.0.1"
    protocol = "auto"

    def __init__(self, directory: Path, heading: str) -> None:
        self.port = free_port()
        self._root = directory / "app"
        self._root.mkdir()
        (self._root / "index.html").write_text(_PAGE)
        self.write_heading(heading)
        super().__init__([tool("node"), HERE.parent / "node_modules/vite/bin/vite.js", self._root,
                          "--host", self.address, "--port", self.port, "--strictPort"],
                         directory / "vite.log")
        self.wait_until(lambda: is_listening(self.port), "Vite to listen")

    def write_heading(self, heading: str) -> None:
        (self._root / "main.js").write_text(_MODULE.format(heading))
