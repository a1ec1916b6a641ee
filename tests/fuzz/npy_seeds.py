import io

import numpy as np


def saved(save, *arguments, **named):
    file = io.BytesIO()
    save(file, *arguments, **named)
    return file.getvalue()


def seeds(folder):
    cube = np.arange(24).reshape(2, 3, 4)
    for dtype in ("?", "i1", ">i2", "<u4", "i8", "f2", ">f4", "f8", "c8", "U2", "O", "i4,f4"):
        yield saved(np.save, cube.astype(dtype))
    for array in (np.float32(1), np.zeros((0, 3)), np.asfortranarray(cube)):
        yield saved(np.save, array)
    yield saved(np.lib.format.write_array, cube, version=(2, 0))
    for save in (np.savez, np.savez_compressed):
        yield saved(save, a=cube.astype("i1"), **{"b/c": np.float16(2)})
