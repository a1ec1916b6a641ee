#include "python/native/host.h"

static PyObject *dtype_numbers, *dtype_name, *shape_name, *stride_name, *data_ptr_name;

// ---- Printing, which goes through Python so that it shows in a notebook, or reaches the launcher

static PyObject *writer;

void gs_host_print_through(PyObject *function) {
  Py_XDECREF(writer);
  writer = Py_NewRef(function);
}

static ssize_t write_to_python(void *stream_name, const char *bytes, size_t size) {
  PyGILState_STATE state = PyGILState_Ensure();
  PyObject *type, *value, *traceback;
  PyErr_Fetch(&type, &value, &traceback);
  if (writer) Py_XDECREF(PyObject_CallFunction(writer, "sy#", stream_name, bytes, (Py_ssize_t)size));
  PyErr_Restore(type, value, traceback);  // a closed pipe is not the job's concern
  PyGILState_Release(state);
  return (ssize_t)size;
}

bool gs_host_start_printing(void) {
  static char buffer[1 << 16];  // so that an event is one write, which other ranks do not cut into
  cookie_io_functions_t functions = {.write = write_to_python};
  FILE *output = fopencookie("stdout", "w", functions), *errors = fopencookie("stderr", "w", functions);
  if (!output || !errors) return PyErr_NoMemory();
  setvbuf(output, buffer, _IOFBF, sizeof buffer);
  setvbuf(errors, NULL, _IOLBF, 0);
  gs_terminal_start_on(output, errors);
  return true;
}

bool gs_host_start(PyObject *dtypes) {
  if (dtype_numbers) return true;
  PyObject *numbers = PyDict_New(), *dtype, *name;
  for (Py_ssize_t at = 0; numbers && PyDict_Next(dtypes, &at, &dtype, &name);) {
    const char *text = PyUnicode_AsUTF8AndSize(name, NULL);
    PyObject *number = text ? PyLong_FromLong(gs_dtype_from_name(text)) : NULL;
    if (!number || PyDict_SetItem(numbers, dtype, number)) Py_CLEAR(numbers);
    Py_XDECREF(number);
  }
  return numbers && (dtype_name = PyUnicode_InternFromString("dtype")) &&
         (shape_name = PyUnicode_InternFromString("shape")) &&
         (stride_name = PyUnicode_InternFromString("stride")) &&
         (data_ptr_name = PyUnicode_InternFromString("data_ptr")) && (dtype_numbers = numbers);
}

// ---- Tensors

static bool read_integers(PyObject *tuple, size_t count, int64_t *out) {
  for (size_t i = 0; i < count; i++) {
    PyObject *item = PyTuple_GetItem(tuple, (Py_ssize_t)i);
    if (!item || ((out[i] = PyLong_AsLongLong(item)) == -1 && PyErr_Occurred())) return false;
  }
  return true;
}

static bool read_form(PyObject *dtype, PyObject *shape, PyObject *strides, PyObject *address,
                      gs_host_tensor *out) {
  PyObject *number = PyDict_GetItem(dtype_numbers, dtype);
  Py_ssize_t rank = PyTuple_Size(shape);
  if (!number || rank < 0 || rank > GS_MAX_RANK) return rank >= 0;
  out->dtype = (gs_dtype)PyLong_AsLong(number);
  out->shape.rank = (size_t)rank;
  out->layout.address = (uintptr_t)PyLong_AsVoidPtr(address);
  return read_integers(shape, out->shape.rank, out->shape.dims) &&
         read_integers(strides, out->shape.rank, out->layout.strides) && !PyErr_Occurred();
}

// The numbers are as reduce.py lists them.
static bool read_reduction(PyObject *numbers, gs_host_tensor *out) {
  enum { FIXED = 10 };
  double x[FIXED + 3 * GS_MAX_RANGES] = {0};
  size_t count = GS_MIN((size_t)PyList_Size(numbers), GS_COUNT(x));
  for (size_t i = 0; i < count && !PyErr_Occurred(); i++)
    x[i] = PyFloat_AsDouble(PyList_GetItem(numbers, (Py_ssize_t)i));
  gs_reduction *r = &out->reduction;
  *r = (gs_reduction){{gs_shape_span(&out->shape, 0, out->shape.rank), (uint64_t)x[0], (uint64_t)x[1],
                       (uint64_t)x[2], (uint64_t)x[3], x[4], x[5], x[6], x[7]},
                      .absmean = x[8],
                      .change = x[9]};
  for (size_t at = FIXED; at + 3 <= count; at += 3)
    r->ranges[r->range_count++] = (struct gs_range_share){x[at], x[at + 1], x[at + 2]};
  out->is_reduced = true;
  return !PyErr_Occurred();
}

bool gs_describe(PyObject *tensor, gs_host_tensor *out) {
  out->dtype = GS_UNTYPED;
  out->shape.rank = out->layout.address = 0;
  out->is_reduced = false;
  out->tensor = NULL;
  PyObject *dtype, *shape, *strides, *address, *numbers;
  if (tensor == Py_None) return true;
  if (PyTuple_CheckExact(tensor))
    return PyArg_ParseTuple(tensor, "OOOOO!", &dtype, &shape, &strides, &address, &PyList_Type, &numbers) &&
           read_form(dtype, shape, strides, address, out) && read_reduction(numbers, out);
  dtype = PyObject_GetAttr(tensor, dtype_name);
  shape = dtype ? PyObject_GetAttr(tensor, shape_name) : NULL;
  strides = shape ? PyObject_CallMethodObjArgs(tensor, stride_name, NULL) : NULL;
  address = strides ? PyObject_CallMethodObjArgs(tensor, data_ptr_name, NULL) : NULL;
  bool is_read = address && read_form(dtype, shape, strides, address, out);
  if (!out->layout.address && gs_shape_span(&out->shape, 0, out->shape.rank))
    out->dtype = GS_UNTYPED;  // it has no memory
  Py_XDECREF(dtype);
  Py_XDECREF(shape);
  Py_XDECREF(strides);
  Py_XDECREF(address);
  return is_read;
}

bool gs_describe_item(void *list, size_t index, gs_host_tensor *out) {
  PyGILState_STATE state = PyGILState_Ensure();
  bool is_read = !PyErr_Occurred() && (Py_ssize_t)index < PyList_Size(list) &&
                 gs_describe(PyList_GetItem(list, (Py_ssize_t)index), out);
  PyGILState_Release(state);
  return is_read;
}

// ---- Calls back

// A client's request that fails is no concern of the job's, so the exception becomes a status.
gs_status gs_take_exception(gs_error *err) {
  PyObject *type, *value, *traceback;
  if (!PyErr_ExceptionMatches(PyExc_Exception)) return gs_fail(err, GS_ABORTED, "the job was interrupted");
  PyErr_Fetch(&type, &value, &traceback);
  PyObject *message = PyObject_Str(value);
  const char *text = message ? PyUnicode_AsUTF8AndSize(message, NULL) : NULL;
  gs_error_set(err, "%s", text ? text : "Python failed");
  PyErr_Clear();
  Py_XDECREF(message);
  Py_XDECREF(type);
  Py_XDECREF(value);
  Py_XDECREF(traceback);
  return GS_FAILED_PRECONDITION;
}

static void release_object(void *object) {
  PyGILState_STATE state = PyGILState_Ensure();
  Py_DECREF(object);
  PyGILState_Release(state);
}

static gs_status read_tensor(void *callbacks, const gs_host_location *where, bool may_lend,
                             gs_tensor **out_tensor, gs_error *err) {
  PyGILState_STATE state = PyGILState_Ensure();
  gs_host_tensor dense;
  PyObject *tensor = PyErr_Occurred()
                         ? NULL
                         : PyObject_CallMethod(callbacks, "read", "ssi", where->root, where->name, may_lend);
  gs_status status = tensor && gs_describe(tensor, &dense)
                         ? gs_tensor_wrap(dense.dtype, &dense.shape, (void *)dense.layout.address,
                                          release_object, tensor, out_tensor, err)
                         : gs_take_exception(err);
  if (status != GS_OK) Py_XDECREF(tensor);
  PyGILState_Release(state);
  return status;
}

static gs_status write_tensor(void *callbacks, const gs_host_location *where, const gs_tensor *content,
                              gs_error *err) {
  PyGILState_STATE state = PyGILState_Ensure();
  PyObject *done =
      PyObject_CallMethod(callbacks, "write", "sssN", where->root, where->name, gs_dtype_name(content->dtype),
                          PyByteArray_FromStringAndSize(content->data, (Py_ssize_t)gs_tensor_bytes(content)));
  gs_status status = done ? GS_OK : gs_take_exception(err);
  Py_XDECREF(done);
  PyGILState_Release(state);
  return status;
}

static gs_training ask_training(void *callbacks, const char *root, const char *parameter) {
  PyGILState_STATE state = PyGILState_Ensure();
  int is[7] = {0};
  PyObject *answer =
      PyErr_Occurred() ? NULL : PyObject_CallMethod(callbacks, "training", "ss", root, parameter);
  if (!answer || !PyArg_ParseTuple(answer, "ppppppp", is, is + 1, is + 2, is + 3, is + 4, is + 5, is + 6))
    gs_take_exception(&(gs_error){0});
  Py_XDECREF(answer);
  PyGILState_Release(state);
  return (gs_training){is[0], is[1], is[2], is[3], is[4], is[5], is[6]};
}

static void tell_hit(void *callbacks, const char *json) {
  PyGILState_STATE state = PyGILState_Ensure();
  PyObject *done = PyErr_Occurred() ? NULL : PyObject_CallMethod(callbacks, "hit", "s", json);
  gs_error err;
  if (!done && gs_take_exception(&err) != GS_ABORTED) gs_warn("%s", err.message);
  Py_XDECREF(done);
  PyGILState_Release(state);
}

static bool is_interrupted(void *callbacks) {
  (void)callbacks;
  PyGILState_STATE state = PyGILState_Ensure();
  bool has_raised = PyErr_Occurred() || PyErr_CheckSignals();
  PyGILState_Release(state);
  return has_raised;
}

gs_python_host gs_python_host_of(PyObject *callbacks) {
  return (gs_python_host){{read_tensor, write_tensor, ask_training, callbacks}, tell_hit, is_interrupted};
}
