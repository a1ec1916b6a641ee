// graphstep._native.Job, as _native.pyi describes it.
#ifndef GS_PYTHON_JOB_TYPE_H
#define GS_PYTHON_JOB_TYPE_H

#include "python/native/host.h"

// Adds the type and its exception Halted. False with an exception set.
bool gs_add_job_type(PyObject *module);

#define GS_METHOD(name, function, convention) \
  { name, (PyCFunction)(void (*)(void))(function), convention, NULL }

#endif
