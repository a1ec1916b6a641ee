// Python's side of a job: tensors as host tensors, and the calls back into the interpreter.
#ifndef GS_PYTHON_HOST_H
#define GS_PYTHON_HOST_H

#define Py_LIMITED_API 0x030A0000
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "python/native/job.h"

// With the GIL held, these three give false with an exception set.

bool gs_host_start_printing(void);

// `dtypes` maps each torch.dtype that can be read to its name.
bool gs_host_start(PyObject *dtypes);

// Of a tensor on the CPU; of (dtype, shape, strides, address, numbers) for one that was reduced; or of None.
bool gs_describe(PyObject *tensor, gs_host_tensor *out_host_tensor);

// With the GIL held. The function takes "stdout" or "stderr", and bytes.
void gs_host_print_through(PyObject *function);

// With the GIL held: makes a status of the exception, and clears it unless it is such as Ctrl+C.
gs_status gs_take_exception(gs_error *err);

// The rest takes the GIL when it needs it. An exception in the thread that called the job stays set.

// `callbacks` is borrowed, and has the methods of Host in _native.pyi.
gs_python_host gs_python_host_of(PyObject *callbacks);

// For a gs_traced_call whose context is a list of tensors.
bool gs_describe_item(void *list, size_t index, gs_host_tensor *out_host_tensor);

#endif
