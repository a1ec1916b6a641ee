import numpy as np
import pytest
from graphs import given, outputs, write

X = np.arange(24).reshape(2, 3, 4) - 5


def echo(rig, kind):
    return write(rig, "echo.onnx", f"g ({kind}[2, n, 4] x) => ({kind}[2, n, 4] y) {{ y = Identity(x) }}")


@pytest.mark.parametrize("dtype", ["<f4", ">f4", "<f8", ">f8", "<f2", "i1", ">i2", "<i4", ">i8"])
@pytest.mark.parametrize("order", "CF")
def test_types_byte_orders_and_layouts(rig, dtype, order):
    np.save(rig.folder / "x.npy", np.asarray(X, dtype, order))
    y = outputs(rig, echo(rig, "float"), "--input", "x=x.npy")["y"]
    assert y.dtype == np.float32 and np.array_equal(y, X)
    assert ("converted from" in rig.processes[-1].err) == (dtype[1:] != "f4")


def test_a_compressed_archive_and_a_version_2_header(rig):
    np.savez_compressed(rig.folder / "x.npz", x=np.asfortranarray(X, np.int32), other=np.zeros(1))
    assert np.array_equal(outputs(rig, echo(rig, "int64"), "--input", "x.npz")["y"], X)
    with open(rig.folder / "x.npy", "wb") as file:
        np.lib.format.write_array(file, X, version=(2, 0))
    assert np.array_equal(outputs(rig, "echo.onnx", "--input", "x=x.npy")["y"], X)


@pytest.mark.parametrize(
    "kind, array, says",
    [
        ("float", X * 1e300, "[0, 0, 0], -5e+300, does not fit the float32"),
        ("int32", X * 2**40, "does not fit the int32"),
        ("int64", X + 0.5, "does not fit the int64"),
        ("float", X[0], "is int64[3, 4], but the model expects float32[2, n, 4]"),
        ("float", X.astype("U2"), "strings"),
        ("float", X.astype(object), "pickled"),
    ],
)
def test_what_does_not_fit_is_refused(rig, kind, array, says):
    line = rig.error("run", echo(rig, kind), *given(rig, x=array))
    assert says in line and "inputs.npz" in line


def test_damaged_files_are_named(rig):
    np.save(rig.folder / "x.npy", X)
    np.savez(rig.folder / "x.npz", x=X)
    array, archive = (rig.folder / "x.npy").read_bytes(), (rig.folder / "x.npz").read_bytes()
    flipped = archive.replace(X.tobytes(), (X + 1).tobytes())
    for name, content, says in [
        ("a.npy", array[:-1], "cut short"),
        ("b.npy", array[:30], "cut short"),
        ("c.npy", b"1,2,3\n", "not an .npy"),
        ("d.npz", archive[:-30], "cut short"),
        ("e.npz", flipped, "damaged"),
    ]:
        (rig.folder / name).write_bytes(content)
        line = rig.error("run", echo(rig, "float"), "--input", f"x={name}")
        assert name in line and says in line
