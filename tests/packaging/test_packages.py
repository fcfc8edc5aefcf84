"""Each package, run from outside the checkout with nothing of the build tree or of LLVM."""

import importlib.util
import os
import re
import shutil
import sys
import sysconfig
import tomllib
from pathlib import Path

import numpy as np
import pytest

from built import BUILD, ROOT, fake_gpus, run

CHECKED = ["run", "64x64x64", "-t", "mi300x", "--check"]
TORCH_COMPILE = """
import torch
run = torch.compile(lambda x: x @ x, backend="lanewise", options={"target": "mi300x"})
assert (run(torch.ones(8, 8)) == 8).all()
"""
MATMUL = """
import lanewise as lw, numpy as np
a = np.arange(64, dtype=np.int8).reshape(8, 8)
assert (lw.matmul(a, a.T, target="mi300x") == a.astype(int) @ a.T).all()
"""


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """An installation, moved since it was made."""
    folder = tmp_path_factory.mktemp("install")
    run("cmake", "--install", BUILD, "--prefix", folder / "made")
    yield (folder / "made").rename(folder / "moved")
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def venv(prefix, tmp_path_factory):
    """What `pip install git+file://` makes of the working tree, by way of a wheel.

    Only the extension is compiled, against the installation, which is then hidden.
    """
    folder = tmp_path_factory.mktemp("wheel")
    repository, environment = folder / "repository", folder / "venv"
    repository.mkdir()
    for name in ("pyproject.toml", "LICENSE", "NOTICE"):
        shutil.copy(ROOT / name, repository)
    shutil.copytree(ROOT / "python", repository / "python")
    author = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
    for step in (["init"], ["add", "."], [*author, "commit", "--no-gpg-sign", "-m", "Test"]):
        run("git", *step, cwd=repository)

    pip = [sys.executable, "-m", "pip"]
    settings = ["cmake.source-dir=python", f"cmake.define.Lanewise_ROOT={prefix}"]
    settings = [f"--config-settings={setting}" for setting in settings]
    offline = ["--no-deps", "--no-index", "--no-build-isolation"]
    run(*pip, "wheel", *offline, *settings, "-w", folder, f"git+file://{repository}")
    shutil.rmtree(repository)
    run(sys.executable, "-m", "venv", "--without-pip", environment)
    run(*pip, "--python", environment / "bin/python", "install", *offline, *folder.glob("*.whl"))
    [packages] = environment.glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("platlib"))
    yield environment
    shutil.rmtree(folder)


def libraries_of(binary):
    return dict(re.findall(r"(\S+) => (\S+)", run("ldd", binary).stdout))


def assert_stands_alone(binary, home):
    for name, path in libraries_of(binary).items():
        assert not re.search("LLVM|MLIR", name)
        assert Path(path).is_relative_to(home if "lanewise" in name else "/")
        assert not Path(path).is_relative_to(ROOT)


def test_an_installation_runs_a_checked_matmul(prefix, tmp_path):
    assert_stands_alone(prefix / "bin/lanewise", prefix)
    assert "check passed" in run(prefix / "bin/lanewise", *CHECKED, cwd=tmp_path).stdout


def test_the_deb_runs_a_checked_matmul(tmp_path):
    run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", tmp_path / "made", cwd=tmp_path)
    [package] = tmp_path.glob("made/*.deb")
    depends = run("dpkg-deb", "--field", package, "Depends").stdout
    assert "libc6" in depends
    assert "llvm" not in depends
    run("dpkg-deb", "--extract", package, tmp_path)
    shutil.rmtree(tmp_path / "made")
    assert_stands_alone(tmp_path / "usr/bin/lanewise", tmp_path)
    assert "check passed" in run(tmp_path / "usr/bin/lanewise", *CHECKED, cwd=tmp_path).stdout
    shutil.rmtree(tmp_path / "usr")


def test_the_libraries_show_only_the_c_api_and_the_runtime_is_small(prefix):
    header = (prefix / "include/lanewise/lanewise.h").read_text()
    whole, runtime = (
        next(prefix.glob(f"lib*/**/lib{name}.so.1")) for name in ("lanewise", "lanewise_runtime")
    )
    both = header + (prefix / "include/lanewise/emulate.h").read_text()
    for library, text in [(whole, both), (runtime, header.split("// The compiler and")[0])]:
        shown = run("nm", "--dynamic", "--defined-only", "--format=just-symbols", library).stdout
        assert set(shown.split()) == set(re.findall(r"\b(lanewise_\w+)\(", text))
    assert runtime.stat().st_size < 1 << 20
    assert_stands_alone(runtime, prefix)


def test_the_cmake_example_builds_and_runs(prefix, tmp_path):
    run(
        "cmake",
        "-GNinja",
        "-S",
        ROOT / "examples/cmake",
        "-B",
        tmp_path,
        f"-DLanewise_ROOT={prefix}",
    )
    run("cmake", "--build", tmp_path)
    assert run(tmp_path / "compile_and_run").stdout.startswith("0 wrong elements")

    problem = ["?x32x64", "--types", "i8,i8,i32", "--data-tiling", "rhs"]
    run(prefix / "bin/lanewise", "compile", *problem, "-t", "gfx942", "-o", tmp_path / "bundle")
    a, b = (
        np.random.default_rng(0).integers(-9, 9, shape, np.int8) for shape in [(5, 64), (64, 32)]
    )
    np.save(tmp_path / "a.npy", a)
    np.save(tmp_path / "b.npy", b)
    launch = ["./launch_bundle", "bundle", "a.npy", "b.npy", "c.npy"]
    run(*launch, cwd=tmp_path, **fake_gpus("gfx942"))
    np.testing.assert_array_equal(np.load(tmp_path / "c.npy"), a.astype(int) @ b)
    assert "is gfx90a" in run(*launch, cwd=tmp_path, status=2, **fake_gpus("gfx90a")).stderr


def test_the_wheel_runs_a_checked_matmul(venv, tmp_path):
    [extension] = venv.glob("lib/*/site-packages/lanewise/_core*.so")
    assert_stands_alone(extension, venv)
    outside = {
        name for name, path in libraries_of(extension).items() if not path.startswith(str(venv))
    }
    assert outside <= {"libc.so.6", "libm.so.6", "libgcc_s.so.1", "libstdc++.so.6", "libz.so.1"}
    for binary in extension.parent.glob("*.so*"):
        assert (
            max(map(int, re.findall(r"GLIBC_2\.(\d+)", run("objdump", "-T", binary).stdout))) <= 35
        )
    assert {"py.typed", "_core.pyi"} <= set(os.listdir(extension.parent))

    assert "check passed" in run(venv / "bin/lanewise", *CHECKED, cwd=tmp_path).stdout
    run(venv / "bin/lanewise", "run", "absent.mlir", "-t", "mi300x", cwd=tmp_path, status=2)
    run(venv / "bin/python", "-I", "-c", MATMUL, cwd=tmp_path, XDG_CACHE_HOME=tmp_path)
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert run(venv / "bin/lanewise", "--version").stdout.split() == ["lanewise", version]


@pytest.mark.skipif(not importlib.util.find_spec("triton"), reason="Triton is not installed")
@pytest.mark.parametrize("first", ["triton", "lanewise"])
def test_the_wheel_shares_a_process_with_triton(venv, tmp_path, first):
    (tmp_path / "both.py").write_text(f"""
import {first}
import triton, triton.language as tl
from triton.backends.compiler import GPUTarget

@triton.jit
def fill(pointer):
    tl.store(pointer + tl.arange(0, 64), 1.0)

source = triton.compiler.ASTSource(fill, {{"pointer": "*fp32"}})
{MATMUL}
assert "s_endpgm" in triton.compile(source, target=GPUTarget("hip", "gfx942", 64)).asm["amdgcn"]
assert "s_endpgm" in lw.compile("32x32x32", "gfx90a").assembly
""")
    run(
        venv / "bin/python",
        "-I",
        "both.py",
        cwd=tmp_path,
        XDG_CACHE_HOME=tmp_path,
        TRITON_HOME=tmp_path,
    )


def test_pytorch_finds_the_wheels_back_end(venv, tmp_path):
    if importlib.util.find_spec("torch") is None:
        pytest.skip("PyTorch is not installed")
    run(venv / "bin/python", "-I", "-c", TORCH_COMPILE, cwd=tmp_path, XDG_CACHE_HOME=tmp_path)
