"""Builds a real project's C extension and runs its test suite, in a run and with plain `docker run` of the same image."""

import os
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

from measure import BINARY, LABEL, call, image_for, medians, show

PROJECT = "bitarray-3.13.0"
SPEC = """
profile = "development"
image.apt = ["gcc", "libc6-dev", "python3-dev", "python3-setuptools"]
limits.cpus = {cpus}
"""
WORK = """
python setup.py build_ext --force --build-temp /tmp/objects --inplace
python -c 'import bitarray, sys; result = bitarray.test(); sys.exit(result.testsRun < 500 or not result.wasSuccessful())'
"""

with tempfile.TemporaryDirectory() as temporary:
    top = Path(temporary)
    wanted = PROJECT.replace("-", "==")
    call(sys.executable, "-m", "pip", "download", "--no-binary=bitarray", "--no-deps", wanted, folder=top)
    for copy in ("bare", "ours"):
        shutil.unpack_archive(top / f"{PROJECT}.tar.gz", top / copy)
    ours = top / "ours" / PROJECT
    image = image_for(ours, SPEC.format(cpus=os.cpu_count()))
    # A run compiles Python's files anew each time, so the bare one must keep none either.
    bare = [f"--volume={top}/bare/{PROJECT}:/work", "--workdir=/work", "--env=PYTHONDONTWRITEBYTECODE=1"]
    works = {
        "docker run": partial(
            call, "docker", "run", "--rm", LABEL, f"--user={os.getuid()}", *bare, image, "sh", "-ec", WORK
        ),
        "mcpsidecar run": partial(
            call,
            BINARY,
            "run",
            f"--base-directory={top}/records",
            "--workspace=.",
            "--",
            "sh",
            "-ec",
            WORK,
            folder=ours,
        ),
    }
    show(medians(works, 5))
