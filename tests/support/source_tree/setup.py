"""Packages a tree as Triton's setup.py does: a CMake extension, and NVIDIA's files by a recursive pattern."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig

from setuptools import Extension, find_namespace_packages, setup
from setuptools.command.build_ext import build_ext

with open("settings.json") as file:
    SETTINGS = json.load(file)
IS_TRITON_2 = SETTINGS["version"].startswith("2.")
ROOT = os.path.abspath(os.pardir)
CMAKE_ARGS = ["-DPython3_INCLUDE_DIR=" + sysconfig.get_path("include")]
CMAKE_ARGS += [f"-D{name}={os.environ.get(name, 0)}" for name in ("TRITON_EXT_ENABLED", "TRITON_STABLE_ABI")]
if os.environ.get("TRITON_BUILD_WITH_CLANG_LLD") == "1":
    CMAKE_ARGS += ["-DCMAKE_CXX_COMPILER=clang++", "-DCMAKE_LINKER=lld"]
    CMAKE_ARGS += ["-DCMAKE_SHARED_LINKER_FLAGS=-fuse-ld=lld " + os.environ["LDFLAGS"]]
OPTIONS = {}
if os.environ.get("TRITON_STABLE_ABI") == "1":
    OPTIONS["bdist_wheel"] = {"py_limited_api": f"cp3{sys.version_info.minor}"}


class CMakeBuild(build_ext):
    def build_extension(self, extension):
        subprocess.check_call(["cmake", "-G", "Ninja", "-S", ROOT, "-B", self.build_temp, *CMAKE_ARGS])
        subprocess.check_call(["cmake", "--build", self.build_temp])
        target = os.path.join(self.build_lib, "triton", "_C", SETTINGS["library"])
        os.makedirs(os.path.dirname(target), exist_ok=True)
        shutil.copy(os.path.join(self.build_temp, "libextension.so"), target)
        if os.path.exists(plugin := os.path.join(self.build_temp, "libplugin.so")):
            shutil.copy(plugin, os.path.dirname(target))


if os.path.isdir("../third_party/nvidia/backend"):
    shutil.copytree("../third_party/nvidia/backend", "triton/backends/nvidia", dirs_exist_ok=True)
exec(SETTINGS["hook"])

setup(
    name="triton",
    version=SETTINGS["version"],
    packages=find_namespace_packages(include=["triton*"], exclude=["triton.third_party*", "triton.backends.*"]),
    package_data={"triton": ["third_party/**/*", "backends/**/*", "tools/*", "_C/*.so", "*.json"]},
    include_package_data=False,
    install_requires=["filelock", "torch"] if IS_TRITON_2 else [],
    entry_points={} if IS_TRITON_2 else {"triton.backends": ["nvidia = triton.backends.nvidia"]},
    ext_modules=[Extension("extension", [])],
    cmdclass={"build_ext": CMakeBuild},
    options=OPTIONS,
)
