// graphstep._native.Health, which binds health/record.h. All is called with the GIL held.
#ifndef GS_PYTHON_HEALTH_TYPE_H
#define GS_PYTHON_HEALTH_TYPE_H

#include "python/native/host.h"

bool gs_add_health_type(PyObject *module);

// The object keeps `owner` alive, which has the record.
PyObject *gs_wrap_health(gs_health *health, PyObject *owner);

#endif
