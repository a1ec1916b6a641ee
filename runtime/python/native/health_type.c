// The record has a lock of its own, so a call waits neither for the debugger nor for a stop.
#include "python/native/health_type.h"

#include "python/native/job_type.h"

typedef struct health_object {
  PyObject base;
  gs_health *health;
  PyObject *owner;
} health_object;

static PyObject *health_type;

PyObject *gs_wrap_health(gs_health *health, PyObject *owner) {
  health_object *self = (health_object *)PyType_GenericAlloc((PyTypeObject *)health_type, 0);
  if (self) self->health = health, self->owner = Py_NewRef(owner);
  return (PyObject *)self;
}

static void health_dealloc(health_object *self) {
  Py_DECREF(self->owner);
  PyObject_Free(self);
  Py_DECREF(health_type);
}

static PyObject *health_series(health_object *self, PyObject *args) {
  const char *kind_name, *name;
  gs_health_kind kind;
  gs_error err;
  if (!PyArg_ParseTuple(args, "ss", &kind_name, &name)) return NULL;
  if (gs_health_kind_named(kind_name, &kind, &err) != GS_OK)
    return PyErr_Format(PyExc_ValueError, "%s", err.message);
  return PyLong_FromUnsignedLong(gs_health_series(self->health, kind, name));
}

static PyObject *health_record(health_object *self, PyObject *args) {
  long long step;
  PyObject *given_series, *given_values;
  if (!PyArg_ParseTuple(args, "LO!O!", &step, &PyList_Type, &given_series, &PyList_Type, &given_values))
    return NULL;
  Py_ssize_t count = PyList_Size(given_series);
  if (count != PyList_Size(given_values))
    return PyErr_Format(PyExc_ValueError, "each series needs one value");
  double *values = malloc((size_t)(count + 1) * (sizeof(double) + sizeof(gs_series)));
  if (!values) return PyErr_NoMemory();
  gs_series *series = (gs_series *)(values + count);
  for (Py_ssize_t i = 0; i < count; i++) {
    series[i] = (gs_series)PyLong_AsUnsignedLong(PyList_GetItem(given_series, i));
    values[i] = PyFloat_AsDouble(PyList_GetItem(given_values, i));
  }
  if (!PyErr_Occurred()) gs_health_record(self->health, step, series, values, (size_t)count);
  free(values);
  return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static PyObject *health_save_to(health_object *self, PyObject *args) {
  const char *path, *launch;
  gs_health_origin origin;
  gs_error err;
  if (!PyArg_ParseTuple(args, "ysII", &path, &launch, &origin.rank, &origin.ranks)) return NULL;
  origin.launch = *launch ? gs_hash(launch, strlen(launch)) : 0;
  gs_status status = gs_health_save_to(self->health, path, origin, &err);
  if (status != GS_OK && status != GS_ALREADY_EXISTS) return PyErr_Format(PyExc_OSError, "%s", err.message);
  return PyBool_FromLong(status == GS_OK);
}

bool gs_add_health_type(PyObject *module) {
  static PyMethodDef methods[] = {GS_METHOD("series", health_series, METH_VARARGS),
                                  GS_METHOD("record", health_record, METH_VARARGS),
                                  GS_METHOD("save_to", health_save_to, METH_VARARGS),
                                  {0}};
  static PyType_Slot slots[] = {
      {Py_tp_dealloc, __extension__(void *) health_dealloc}, {Py_tp_methods, methods}, {0}};
  static PyType_Spec spec = {"graphstep._native.Health", sizeof(health_object), 0,
                             Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
  health_type = PyType_FromSpec(&spec);
  return !PyModule_AddObjectRef(module, "Health", health_type);
}
