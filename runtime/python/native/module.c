// graphstep._native, as _native.pyi describes it. The GIL is let go for every call into a job, because the
// link's threads may want it while they hold the debugger.
#include "python/native/tags.h"

#include <unistd.h>

#include "base/clock.h"
#include "base/duration.h"
#include "debug/executor.h"

typedef struct job_object {
  PyObject base;
  gs_python_job *job;
  PyObject *callbacks;
  pid_t process;
} job_object;

static PyObject *halted;

#define WITHOUT_GIL(statement)                   \
  do {                                           \
    PyThreadState *thread = PyEval_SaveThread(); \
    statement;                                   \
    PyEval_RestoreThread(thread);                \
  } while (0)

#define IN_TURN(statement)                                                             \
  WITHOUT_GIL(gs_tracer *tracer = gs_python_enter(self->job); (void)tracer; statement; \
              gs_python_leave(self->job))

// An exception from a call back, such as Ctrl+C during a stop, comes first.
static bool succeeded(gs_status status, const gs_error *err) {
  if (PyErr_Occurred()) return false;
  if (status == GS_CANCELLED)
    PyErr_SetString(halted, "the debugger ended the job");
  else if (status != GS_OK)
    PyErr_SetString(status == GS_INVALID_ARGUMENT ? PyExc_ValueError : PyExc_RuntimeError, err->message);
  return status == GS_OK;
}

static PyObject *wants(const job_object *self, gs_status status, const gs_error *err) {
  return succeeded(status, err) ? PyLong_FromLong(gs_python_wants(self->job)) : NULL;
}

static int as_pointer(PyObject *number, void *out) {
  return (*(void **)out = PyLong_AsVoidPtr(number)) != NULL;
}

// ---- Life

static PyObject *job_new(PyTypeObject *type, PyObject *args, PyObject *keywords) {
  static char *names[] = {"host",         "tensor_type", "dtypes", "on_hit", "waits",
                          "stop_timeout", "json",        "why",    "rank",   NULL};
  PyObject *callbacks, *tensor_type, *dtypes;
  int on_hit, waits, json, why, rank;
  double timeout_s;
  if (!PyArg_ParseTupleAndKeywords(args, keywords, "OO!O!ipdppi", names, &callbacks, &PyType_Type,
                                   &tensor_type, &PyDict_Type, &dtypes, &on_hit, &waits, &timeout_s, &json,
                                   &why, &rank) ||
      !gs_host_start(dtypes) || !gs_tags_start(tensor_type))
    return NULL;
  job_object *self = (job_object *)PyType_GenericAlloc(type, 0);
  if (!self) return NULL;
  self->callbacks = Py_NewRef(callbacks);
  self->process = getpid();
  gs_python_options options = {.debugging = {.on_hit = (gs_on_hit)on_hit,
                                             .stop_at_start = waits,
                                             .explain_hits = why,
                                             .stop_timeout_ns = (int64_t)(timeout_s * GS_NS_PER_S)},
                               .format = {.json = json, .why = why},
                               .host = gs_python_host_of(callbacks),
                               .records = 1 << 16,
                               .has_rank = rank >= 0,
                               .rank = (uint32_t)rank};
  gs_error err;
  if (!succeeded(gs_python_create(&options, &self->job, &err), &err)) Py_CLEAR(self);
  return (PyObject *)self;
}

static void job_dealloc(job_object *self) {
  PyTypeObject *type = Py_TYPE(&self->base);
  if (self->process == getpid())
    WITHOUT_GIL(gs_python_destroy(self->job));  // a forked child may have it half changed
  Py_DECREF(self->callbacks);
  PyObject_Free(self);
  Py_DECREF(type);
}

static PyObject *job_watch(job_object *self, PyObject *args) {
  const char *text;
  gs_error err;
  gs_status status;
  if (!PyArg_ParseTuple(args, "s", &text)) return NULL;
  WITHOUT_GIL(status = gs_python_watch(self->job, text, &err));
  return wants(self, status, &err);
}

static PyObject *job_attach(job_object *self, PyObject *args) {
  const char *note;
  gs_link_options options = {.notes = &note, .note_count = 1};
  gs_error err;
  gs_status status;
  if (!PyArg_ParseTuple(args, "ssszII", &options.server, &options.name, &note, &options.job, &options.rank,
                        &options.ranks))
    return NULL;
  WITHOUT_GIL(status = gs_python_attach(self->job, options, &err));
  return wants(self, status, &err);
}

static PyObject *job_end(job_object *self, PyObject *args) {
  const char *error;
  gs_python_outcome outcome;
  if (!PyArg_ParseTuple(args, "z", &error)) return NULL;
  WITHOUT_GIL(outcome = gs_python_end(self->job, error));
  if (PyErr_Occurred()) return NULL;
  return Py_BuildValue("KKN", (unsigned long long)outcome.hits, (unsigned long long)outcome.unchecked,
                       PyBool_FromLong(outcome.killed));
}

// ---- What it is made of

static PyObject *job_add_root(job_object *self, PyObject *args) {
  const char *name, *family;
  gs_traced_root *root = NULL;
  gs_error err;
  gs_status status;
  if (!PyArg_ParseTuple(args, "ss", &name, &family)) return NULL;
  IN_TURN(status = gs_tracer_add_root(tracer, name, family, &root, &err));
  return succeeded(status, &err) ? PyLong_FromVoidPtr(root) : NULL;
}

// What a slot's plan borrows.
typedef struct slot_parts {
  GS_VECTOR(const char *) names;
  GS_VECTOR(gs_id) outputs;
  GS_VECTOR(gs_source_line) lines;
} slot_parts;

static bool read_parts(PyObject *outputs, PyObject *lines, slot_parts *parts) {
  for (Py_ssize_t i = 0; i < PyTuple_Size(outputs); i++) {
    const char *name = PyUnicode_AsUTF8AndSize(PyTuple_GetItem(outputs, i), NULL);
    if (!name) return false;
    if (!gs_vector_push(&parts->names, name) || !gs_vector_push(&parts->outputs, GS_NONE))
      return PyErr_NoMemory();
  }
  for (Py_ssize_t i = 0; i < PyTuple_Size(lines); i++) {
    gs_source_line line;
    if (!PyArg_ParseTuple(PyTuple_GetItem(lines, i), "sIss", &line.file, &line.line, &line.function,
                          &line.text))
      return false;
    if (!gs_vector_push(&parts->lines, line)) return PyErr_NoMemory();
  }
  return true;
}

static gs_status add_slot(gs_traced_root *root, gs_slot_plan plan, const slot_parts *parts,
                          gs_slot **out_slot, gs_error *err) {
  gs_kind kind = plan.phase == GS_BACKWARD ? GS_GRADIENT : GS_ACTIVATION;
  for (size_t i = 0; i < parts->names.count; i++)
    GS_TRY(gs_root_value(root, parts->names.items[i], kind, &parts->outputs.items[i], err));
  plan.node.outputs = (gs_ids){parts->outputs.items, parts->outputs.count};
  plan.node.source.items = parts->lines.items;
  plan.node.source.count = parts->lines.count;
  return gs_root_add_slot(root, &plan, out_slot, err);
}

static PyObject *job_add_slot(job_object *self, PyObject *args) {
  gs_slot_plan plan = {.node.domain = "torch"};
  slot_parts parts = {0};
  gs_traced_root *root;
  gs_slot *slot = NULL;
  int phase, is_temporary;
  PyObject *outputs, *lines;
  gs_error err;
  gs_status status = GS_OK;
  if (!PyArg_ParseTuple(args, "O&ssssipO!O!", as_pointer, &root, &plan.node.name, &plan.node.op,
                        &plan.node.scope, &plan.kernel, &phase, &is_temporary, &PyTuple_Type, &outputs,
                        &PyTuple_Type, &lines))
    return NULL;
  plan.phase = (gs_phase)phase;
  plan.is_temporary = is_temporary;
  if (read_parts(outputs, lines, &parts)) IN_TURN(status = add_slot(root, plan, &parts, &slot, &err));
  gs_vector_free(&parts.names);
  gs_vector_free(&parts.outputs);
  gs_vector_free(&parts.lines);
  return succeeded(status, &err) ? PyLong_FromVoidPtr(slot) : NULL;
}

// ---- As it runs

static PyObject *job_poll(job_object *self, PyObject *none) {
  (void)none;
  WITHOUT_GIL(gs_python_poll(self->job));
  return wants(self, GS_OK, &(gs_error){0});
}

static PyObject *job_ranges(job_object *self, PyObject *none) {
  (void)none;
  double ranges[GS_MAX_RANGES][2];
  size_t count;
  WITHOUT_GIL(count = gs_python_ranges(self->job, ranges));
  PyObject *list = PyList_New((Py_ssize_t)count);
  for (size_t i = 0; list && i < count; i++)
    PyList_SetItem(list, (Py_ssize_t)i, Py_BuildValue("dd", ranges[i][0], ranges[i][1]));
  return list;
}

static PyObject *job_count_collectives(job_object *self, PyObject *args) {
  unsigned long long count;
  if (!PyArg_ParseTuple(args, "K", &count)) return NULL;
  WITHOUT_GIL(gs_python_count_collectives(self->job, count));
  return wants(self, GS_OK, &(gs_error){0});
}

static PyObject *job_set_step(job_object *self, PyObject *args) {
  long long step;
  if (!PyArg_ParseTuple(args, "L", &step)) return NULL;
  IN_TURN(gs_tracer_set_step(tracer, step); gs_python_publish(self->job));
  return wants(self, GS_OK, &(gs_error){0});
}

static PyObject *job_begin_run(job_object *self, PyObject *args) {
  gs_traced_root *root;
  long long run;
  gs_status status;
  if (!PyArg_ParseTuple(args, "O&L", as_pointer, &root, &run)) return NULL;
  IN_TURN(gs_python_publish(self->job); status = gs_tracer_begin_run(root, run));
  return wants(self, status, &(gs_error){0});
}

static PyObject *job_note(job_object *self, PyObject *args) {
  gs_source source;
  int sort, is_shared;
  unsigned long long tag, from;
  PyObject *tensor;
  gs_error err;
  gs_status status;
  if (!PyArg_ParseTuple(args, "O&sipKKO", as_pointer, &source.root, &source.name, &sort, &is_shared, &tag,
                        &from, &tensor) ||
      !gs_describe(tensor, &source.host_tensor))
    return NULL;
  source.provenance = (gs_provenance)sort;
  source.is_shared = is_shared;
  source.tag = tag;
  source.from = from;
  IN_TURN(status = gs_tracer_note(tracer, &source, &err));
  return wants(self, status, &err);
}

// The caller frees the result.
static gs_tag *read_tags(PyObject *list, size_t *out_count) {
  *out_count = (size_t)PyList_Size(list);
  gs_tag *tags = malloc((*out_count + 1) * sizeof *tags);
  for (size_t i = 0; tags && i < *out_count; i++)
    tags[i] = PyLong_AsUnsignedLongLong(PyList_GetItem(list, (Py_ssize_t)i));
  if (!tags) PyErr_NoMemory();
  return tags;
}

static gs_traced_result *read_results(PyObject *tensors, PyObject *overwritten, size_t count) {
  gs_traced_result *results = malloc((count + 1) * sizeof *results);
  if (!results) PyErr_NoMemory();
  for (size_t i = 0; results && i < count; i++) {
    PyObject *tensor = PyList_GetItem(tensors, (Py_ssize_t)i);
    if (!tensor || !gs_describe(tensor, &results[i].host_tensor)) break;
    results[i].overwrites = (Py_ssize_t)i < PyList_Size(overwritten)
                                ? PyLong_AsUnsignedLongLong(PyList_GetItem(overwritten, (Py_ssize_t)i))
                                : 0;
  }
  return results;
}

// Without the last five arguments, this is `before`.
static PyObject *job_operate(job_object *self, PyObject *args) {
  gs_traced_call op = {.describe = gs_describe_item};
  PyObject *tags, *operands, *tensors = NULL, *overwritten = NULL, *literal = Py_None;
  long long run;
  unsigned long long first_tag = 0;
  if (!PyArg_ParseTuple(args, "O&LO!O!|O!O!KIO", as_pointer, &op.slot, &run, &PyList_Type, &tags,
                        &PyList_Type, &operands, &PyList_Type, &tensors, &PyList_Type, &overwritten,
                        &first_tag, &op.flags, &literal))
    return NULL;
  op.literal.is_given = literal != Py_None;
  if (op.literal.is_given && !PyArg_ParseTuple(literal, "nd", &op.literal.place, &op.literal.number))
    return NULL;
  op.run = run;
  op.first_tag = first_tag;
  op.context = operands;
  op.operands = read_tags(tags, &op.operand_count);
  if (overwritten && !PyErr_Occurred())
    op.results = read_results(tensors, overwritten, gs_slot_model(op.slot)->outputs.count);
  gs_error err;
  gs_status status = GS_OK;
  if (!PyErr_Occurred())
    IN_TURN(status = (op.results ? gs_tracer_after : gs_tracer_before)(tracer, &op, &err));
  free((void *)op.operands);
  free((void *)op.results);
  return wants(self, status, &err);
}

static PyObject *job_judge(job_object *self, PyObject *args) {
  PyObject *list;
  size_t count;
  gs_status status = GS_OK;
  if (!PyArg_ParseTuple(args, "O!", &PyList_Type, &list)) return NULL;
  gs_tag *tags = read_tags(list, &count);
  if (!PyErr_Occurred()) IN_TURN(status = gs_tracer_judge(tracer, tags, count));
  free(tags);
  return wants(self, status, &(gs_error){0});
}

// ---- The module

static PyObject *note(PyObject *module, PyObject *args) {
  (void)module;
  const char *label;
  PyObject *text, *bytes;
  if (!PyArg_ParseTuple(args, "sU", &label, &text) || !(bytes = PyUnicode_EncodeFSDefault(text))) return NULL;
  gs_note(GS_WARNING, label, "%s", PyBytes_AsString(bytes));
  Py_DECREF(bytes);
  Py_RETURN_NONE;
}

static PyObject *duration(PyObject *module, PyObject *args) {
  (void)module;
  const char *text;
  int64_t ns;
  if (!PyArg_ParseTuple(args, "s", &text)) return NULL;
  return gs_parse_duration(text, &ns) ? PyFloat_FromDouble((double)ns / GS_NS_PER_S)
                                      : PyErr_Format(PyExc_ValueError, "%s is not a duration", text);
}

#define METHOD(name, function, convention) \
  { name, (PyCFunction)(void (*)(void))(function), convention, NULL }

static PyMethodDef job_methods[] = {
    METHOD("watch", job_watch, METH_VARARGS),
    METHOD("attach", job_attach, METH_VARARGS),
    METHOD("end", job_end, METH_VARARGS),
    METHOD("add_root", job_add_root, METH_VARARGS),
    METHOD("add_slot", job_add_slot, METH_VARARGS),
    METHOD("poll", job_poll, METH_NOARGS),
    METHOD("ranges", job_ranges, METH_NOARGS),
    METHOD("count_collectives", job_count_collectives, METH_VARARGS),
    METHOD("set_step", job_set_step, METH_VARARGS),
    METHOD("begin_run", job_begin_run, METH_VARARGS),
    METHOD("note", job_note, METH_VARARGS),
    METHOD("before", job_operate, METH_VARARGS),
    METHOD("after", job_operate, METH_VARARGS),
    METHOD("judge", job_judge, METH_VARARGS),
    {0},
};

static bool add_constants(PyObject *module) {
#define CONSTANT(name) \
  { #name, GS_##name }
  static const struct {
    const char *name;
    long number;
  } constants[] = {
      CONSTANT(WANTS_FAULTS),   CONSTANT(WANTS_TENSORS), CONSTANT(WANTS_CHANGE), CONSTANT(WANTS_STOPS),
      CONSTANT(FORWARD),        CONSTANT(BACKWARD),      CONSTANT(OPTIMIZER),    CONSTANT(FROM_INPUT),
      CONSTANT(FROM_PARAMETER), CONSTANT(FROM_BUFFER),   CONSTANT(IS_LOSS),      CONSTANT(IS_UNWATCHED),
      CONSTANT(IS_UPDATE),      CONSTANT(IS_JUDGED),     CONSTANT(ON_HIT_STOP),  CONSTANT(ON_HIT_CONTINUE),
      CONSTANT(ON_HIT_EXIT),    CONSTANT(BLANK),
  };
  for (size_t i = 0; i < GS_COUNT(constants); i++)
    if (PyModule_AddIntConstant(module, constants[i].name, constants[i].number)) return false;
  return true;
}

#define SLOT(number, function) \
  { number, __extension__(void *)(function) }

PyMODINIT_FUNC PyInit__native(void);
PyMODINIT_FUNC PyInit__native(void) {
  static PyType_Slot slots[] = {
      SLOT(Py_tp_new, job_new), SLOT(Py_tp_dealloc, job_dealloc), {Py_tp_methods, job_methods}, {0}};
  static PyType_Spec spec = {"graphstep._native.Job", sizeof(job_object), 0, Py_TPFLAGS_DEFAULT, slots};
  static PyMethodDef functions[] = {METHOD("storage_of", gs_storage_of, METH_O),
                                    METHOD("tag_of", gs_tag_of, METH_VARARGS),
                                    METHOD("gather", gs_gather, METH_VARARGS),
                                    METHOD("label", gs_label, METH_VARARGS),
                                    METHOD("note", note, METH_VARARGS),
                                    METHOD("duration", duration, METH_VARARGS),
                                    {0}};
  static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "graphstep._native", .m_size = -1,
                                   .m_methods = functions};
  PyObject *module = PyModule_Create(&definition), *type = PyType_FromSpec(&spec);
  halted = PyErr_NewExceptionWithDoc("graphstep.Halted", "A hit, or 'graphstep kill', has ended the job.",
                                     PyExc_BaseException, NULL);
  if (module &&
      (PyModule_AddObjectRef(module, "Job", type) || PyModule_AddObjectRef(module, "Halted", halted) ||
       !add_constants(module) || !gs_host_start_printing()))
    Py_CLEAR(module);
  Py_XDECREF(type);
  return module;
}
