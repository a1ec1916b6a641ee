// The tags on tensors' storages. These are the functions of graphstep._native with the same names, which
// _native.pyi describes; they are here because every operator needs them. All need the GIL.
#ifndef GS_PYTHON_TAGS_H
#define GS_PYTHON_TAGS_H

#include "python/native/host.h"

// False with an exception set.
bool gs_tags_start(PyObject *tensor_type, PyObject *dense);

PyObject *gs_storage_of(PyObject *module, PyObject *tensor);
PyObject *gs_is_finite(PyObject *module, PyObject *tensor);
PyObject *gs_tag_of(PyObject *module, PyObject *args);
PyObject *gs_gather(PyObject *module, PyObject *args);
PyObject *gs_label(PyObject *module, PyObject *args);

#endif
