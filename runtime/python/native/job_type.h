// graphstep._native.Job, as _native.pyi describes it.
#ifndef GS_PYTHON_JOB_TYPE_H
#define GS_PYTHON_JOB_TYPE_H

#include "python/native/host.h"

// Adds the type and its exception Halted. False with an exception set.
bool gs_add_job_type(PyObject *module);

// Of an object of that type.
gs_python_job *gs_python_job_of(PyObject *job);

// Otherwise it sets an exception. One from a call back, such as Ctrl+C during a stop, comes first.
bool gs_python_succeeded(gs_status status, const gs_error *err);

#define GS_SLOT(number, function) \
  { number, __extension__(void *)(function) }
#define GS_METHOD(name, function, convention) \
  { name, (PyCFunction)(void (*)(void))(function), convention, NULL }

#endif
