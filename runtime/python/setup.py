"""Has the repository's Makefile build the extension, which holds libgraphstep."""

import shutil
import subprocess
import sysconfig
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

REPOSITORY = Path(__file__).resolve().parents[2]
MAKE = ["make", "--silent", "-C", str(REPOSITORY), f"PYTHON_INCLUDE={sysconfig.get_path('include')}"]


class Make(build_ext):  # type: ignore[misc]
    def build_extension(self, extension: Extension) -> None:
        subprocess.run([*MAKE, "python"], check=True)
        target = Path(self.get_ext_fullpath(extension.name))
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(REPOSITORY / "build/python/graphstep/_native.abi3.so", target)


setup(
    version=subprocess.check_output([*MAKE, "version"], text=True).strip(),
    ext_modules=[Extension("graphstep._native", [], py_limited_api=True)],
    cmdclass={"build_ext": Make},
    options={"bdist_wheel": {"py_limited_api": "cp310"}},
)
