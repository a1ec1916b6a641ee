// graphstep._native.Model and the functions that guard its runs, as _native.pyi describes them.
#ifndef GS_PYTHON_GUARD_TYPE_H
#define GS_PYTHON_GUARD_TYPE_H

#include "python/native/job_type.h"

// False with an exception set.
bool gs_add_guard_type(PyObject *module);

#endif
