#include "python/native/guard_type.h"

#include <string.h>

#include "tensor/summary.h"

// ---- Arrays

// What `__array_struct__` holds, by numpy's array interface. The buffer protocol is not in the stable ABI
// of 3.10.
typedef struct array_interface {
  int two, rank;
  char kind;
  int item_size, flags;
  intptr_t *dims, *strides;
  void *data;
} array_interface;

enum { CONTIGUOUS = 0x1, ALIGNED = 0x100, NOT_SWAPPED = 0x200, PLAIN = CONTIGUOUS | ALIGNED | NOT_SWAPPED };

static gs_dtype dtype_of(const array_interface *array) {
  static const struct {
    char kind;
    gs_dtype dtype;
  } types[] = {{'f', GS_FLOAT32}, {'f', GS_FLOAT16}, {'f', GS_FLOAT64}, {'i', GS_INT64},
               {'i', GS_INT32},   {'i', GS_INT16},   {'i', GS_INT8},    {'u', GS_UINT64},
               {'u', GS_UINT32},  {'u', GS_UINT16},  {'u', GS_UINT8},   {'b', GS_BOOL}};
  for (size_t i = 0; i < GS_COUNT(types); i++)
    if (types[i].kind == array->kind && gs_dtype_size(types[i].dtype) == (size_t)array->item_size)
      return types[i].dtype;
  return GS_UNTYPED;
}

typedef struct view {
  gs_dtype dtype;
  gs_shape shape;
  const void *data;
} view;

static bool view_array(PyObject *array, view *out) {
  static PyObject *name;
  if (!name && !(name = PyUnicode_InternFromString("__array_struct__"))) return false;
  PyObject *capsule = PyObject_GetAttr(array, name);
  const array_interface *a = capsule ? PyCapsule_GetPointer(capsule, NULL) : NULL;
  bool is_plain = a && (a->flags & PLAIN) == PLAIN && a->rank <= GS_MAX_RANK;
  if (is_plain) *out = (view){dtype_of(a), {.rank = (size_t)a->rank}, a->data};
  for (int i = 0; is_plain && i < a->rank; i++) out->shape.dims[i] = a->dims[i];
  Py_XDECREF(capsule);
  return is_plain;
}

static bool view_memory(PyObject *tuple, view *out) {
  long long type;
  unsigned long long address;
  PyObject *dims;
  if (!PyArg_ParseTuple(tuple, "LO!K", &type, &PyList_Type, &dims, &address) ||
      PyList_Size(dims) > GS_MAX_RANK)
    return false;
  *out =
      (view){gs_dtype_from_onnx(type), {.rank = (size_t)PyList_Size(dims)}, (const void *)(uintptr_t)address};
  for (size_t i = 0; i < out->shape.rank; i++)
    out->shape.dims[i] = PyLong_AsLongLong(PyList_GetItem(dims, (Py_ssize_t)i));
  // Narrower ones are packed there, and not here.
  return !PyErr_Occurred() && (type <= 20 || gs_dtype_in(out->dtype, GS_FLOATS));
}

// Borrows the elements. Gives NULL and a reason if they cannot be read.
static gs_tensor *wrap(PyObject *elements, const char **out_why_not) {
  static const uint64_t nothing;
  view v;
  gs_tensor *tensor = NULL;
  if (PyUnicode_Check(elements) && (*out_why_not = PyUnicode_AsUTF8AndSize(elements, NULL))) return NULL;
  bool is_viewed = PyTuple_Check(elements) ? view_memory(elements, &v) : view_array(elements, &v);
  PyErr_Clear();
  *out_why_not = "its type or layout cannot be read";
  if (is_viewed && gs_dtype_in(v.dtype, GS_ELEMENTS) && (v.data || !gs_shape_span(&v.shape, 0, v.shape.rank)))
    gs_tensor_wrap(v.dtype, &v.shape, v.data ? v.data : &nothing, NULL, NULL, &tensor, &(gs_error){0});
  return tensor;
}

// ---- Models

typedef struct model_object {
  PyObject base;
  gs_model_file *file;
  PyObject *source, *read_inputs;
} model_object;

static PyObject *model_new(PyTypeObject *type, PyObject *args, PyObject *keywords) {
  static char *names[] = {"source", "is_path", "outputs", "obstacle", "read_inputs", NULL};
  gs_model_source given = {0};
  PyObject *source, *outputs, *read_inputs;
  int is_path;
  if (!PyArg_ParseTupleAndKeywords(args, keywords, "SpO!zO", names, &source, &is_path, &PyList_Type, &outputs,
                                   &given.obstacle, &read_inputs))
    return NULL;
  given.bytes = PyBytes_AsString(source);
  given.size = (size_t)PyBytes_Size(source);
  given.path = is_path ? given.bytes : NULL;
  const char **list = calloc((size_t)PyList_Size(outputs) + 1, sizeof *list);
  if (!(given.outputs = list)) return PyErr_NoMemory();
  for (; given.output_count < (size_t)PyList_Size(outputs) && !PyErr_Occurred(); given.output_count++)
    list[given.output_count] =
        PyUnicode_AsUTF8AndSize(PyList_GetItem(outputs, (Py_ssize_t)given.output_count), NULL);
  model_object *self = PyErr_Occurred() ? NULL : (model_object *)PyType_GenericAlloc(type, 0);
  gs_error err;
  if (self) {
    self->source = Py_NewRef(source);
    self->read_inputs = Py_NewRef(read_inputs);
    if (!gs_python_succeeded(gs_model_file_hold(&given, &self->file, &err), &err)) Py_CLEAR(self);
  }
  free(list);
  return (PyObject *)self;
}

static void model_dealloc(model_object *self) {
  PyTypeObject *type = Py_TYPE(&self->base);
  gs_model_file_destroy(self->file);
  Py_DECREF(self->source);
  Py_DECREF(self->read_inputs);
  PyObject_Free(self);
  Py_DECREF(type);
}

// ---- Runs

typedef struct feeding {
  const model_object *model;
  PyObject *feed;
} feeding;

static gs_status copy_input(const char *name, PyObject *elements, gs_named_tensors *out, gs_error *err) {
  const char *why_not;
  gs_tensor *lent = wrap(elements, &why_not), *copy = NULL;
  gs_status status = lent ? gs_tensor_from(lent->dtype, &lent->shape, lent->data, &copy, err)
                          : gs_fail(err, GS_UNIMPLEMENTED, "the input '%s' cannot be had: %s", name, why_not);
  if (status == GS_OK && !gs_named_tensors_add(out, name, copy)) status = gs_out_of_memory(err);
  gs_tensor_release(lent);
  gs_tensor_release(copy);
  return status;
}

static gs_status read_inputs(void *context, gs_named_tensors *out, gs_error *err) {
  const feeding *f = context;
  PyGILState_STATE state = PyGILState_Ensure();
  PyObject *name, *elements,
      *inputs = PyErr_Occurred() ? NULL : PyObject_CallFunctionObjArgs(f->model->read_inputs, f->feed, NULL);
  gs_status status = inputs ? GS_OK : gs_take_exception(err);
  for (Py_ssize_t at = 0; status == GS_OK && PyDict_Next(inputs, &at, &name, &elements);) {
    const char *text = PyUnicode_AsUTF8AndSize(name, NULL);
    status = text ? copy_input(text, elements, out, err) : gs_take_exception(err);
  }
  Py_XDECREF(inputs);
  PyGILState_Release(state);
  return status;
}

static gs_status judge_without_gil(gs_python_job *job, const gs_guarded_run *run) {
  PyThreadState *thread = PyEval_SaveThread();
  GS_EACH (output, run->outputs)
    if (output->tensor) gs_tensor_is_finite(output->tensor, NULL);
  gs_python_enter(job);
  gs_status status = gs_guard_judge(gs_python_guard(job), run);
  gs_python_leave(job);
  PyEval_RestoreThread(thread);
  return status;
}

static PyObject *model_judge(model_object *self, PyObject *args) {
  feeding f = {.model = self};
  gs_guarded_run run = {.model = self->file, .read_inputs = read_inputs, .context = &f};
  PyObject *job, *names, *values;
  int has_failed = false;
  if (!PyArg_ParseTuple(args, "OsOO!O!|p", &job, &run.provider, &f.feed, &PyList_Type, &names, &PyList_Type,
                        &values, &has_failed))
    return NULL;
  size_t count = (size_t)GS_MIN(PyList_Size(names), PyList_Size(values));
  gs_guarded_output *outputs = calloc(count + 1, sizeof *outputs);
  if (!(run.outputs.items = outputs)) return PyErr_NoMemory();
  for (size_t i = 0; i < count && !PyErr_Occurred(); i++) {
    outputs[i].tensor = wrap(PyList_GetItem(values, (Py_ssize_t)i), &outputs[i].why_not);
    outputs[i].name = PyUnicode_AsUTF8AndSize(PyList_GetItem(names, (Py_ssize_t)i), NULL);
  }
  run.outputs.count = count;
  run.has_failed = has_failed;
  gs_status status = PyErr_Occurred() ? GS_ABORTED : judge_without_gil(gs_python_job_of(job), &run);
  while (count) gs_tensor_release(outputs[--count].tensor);
  free(outputs);
  return gs_python_succeeded(status, &(gs_error){""}) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *start_guard(PyObject *module, PyObject *args) {
  (void)module;
  PyObject *job;
  int replays_all, has_readers;
  gs_guard_options options = {0};
  gs_error err;
  if (!PyArg_ParseTuple(args, "Oppy", &job, &replays_all, &has_readers, &options.save_folder)) return NULL;
  options.replays_all = replays_all;
  options.has_readers = has_readers;
  if (!*options.save_folder) options.save_folder = NULL;
  return gs_python_succeeded(gs_python_start_guard(gs_python_job_of(job), options, &err), &err)
             ? Py_NewRef(Py_None)
             : NULL;
}

bool gs_add_guard_type(PyObject *module) {
  static PyMethodDef functions[] = {GS_METHOD("start_guard", start_guard, METH_VARARGS), {0}},
                     methods[] = {GS_METHOD("judge", model_judge, METH_VARARGS), {0}};
  static PyType_Slot slots[] = {
      GS_SLOT(Py_tp_new, model_new), GS_SLOT(Py_tp_dealloc, model_dealloc), {Py_tp_methods, methods}, {0}};
  static PyType_Spec spec = {"graphstep._native.Model", sizeof(model_object), 0, Py_TPFLAGS_DEFAULT, slots};
  PyObject *type = PyType_FromSpec(&spec);
  bool is_added = !PyModule_AddObjectRef(module, "Model", type) && !PyModule_AddFunctions(module, functions);
  Py_XDECREF(type);
  return is_added;
}
