// The GIL is let go for every call into a job, because the link's threads may want it while they hold the
// debugger.
#include "python/native/job_type.h"

#include <unistd.h>

#include "base/clock.h"
#include "python/native/health_type.h"

typedef struct job_object {
  PyObject base;
  gs_python_job *job;
  PyObject *callbacks;
  pid_t process;
} job_object;

static PyObject *halted;

// One call into the tracer, and what came of it.
typedef struct turn {
  const job_object *self;
  PyThreadState *thread;
  gs_tracer *tracer;
  gs_debugger *debugger;
  gs_error err;
} turn;

static void begin(turn *t, const job_object *self) {
  t->self = self;
  t->thread = PyEval_SaveThread();
  t->tracer = gs_python_enter(self->job);
  t->debugger = gs_python_debugger(self->job);
}

gs_python_job *gs_python_job_of(PyObject *job) { return ((job_object *)job)->job; }

bool gs_python_succeeded(gs_status status, const gs_error *err) {
  if (PyErr_Occurred()) return false;
  if (status == GS_CANCELLED)
    PyErr_SetObject(halted, PyLong_FromLong(3));
  else if (status != GS_OK)
    PyErr_SetString(status == GS_INVALID_ARGUMENT ? PyExc_ValueError : PyExc_RuntimeError, err->message);
  return status == GS_OK;
}

// Gives the job's state, or NULL.
static PyObject *finish(turn *t, gs_status status) {
  unsigned state = gs_python_leave(t->self->job);
  PyEval_RestoreThread(t->thread);
  return gs_python_succeeded(status, &t->err) ? PyLong_FromLong(state) : NULL;
}

static bool finish_quietly(turn *t, gs_status status) {
  PyObject *state = finish(t, status);
  Py_XDECREF(state);
  return state;
}

#define WITHOUT_GIL(statement)                   \
  do {                                           \
    PyThreadState *thread = PyEval_SaveThread(); \
    statement;                                   \
    PyEval_RestoreThread(thread);                \
  } while (0)

static int as_pointer(PyObject *number, void *out) {
  *(void **)out = PyLong_AsVoidPtr(number);
  return !PyErr_Occurred();
}

static int as_tag(PyObject *number, void *out) {
  *(gs_tag *)out = PyLong_AsUnsignedLongLong(number);
  return !PyErr_Occurred();
}

// ---- Life

static PyObject *job_new(PyTypeObject *type, PyObject *args, PyObject *keywords) {
  static char *names[] = {"host", "on_hit", "survives_faults", "waits", "stop_timeout",
                          "json", "why",    "records",         NULL};
  PyObject *callbacks;
  int on_hit, survives_faults, waits, json, why;
  unsigned records;
  double timeout_s;
  if (!PyArg_ParseTupleAndKeywords(args, keywords, "OippdppI", names, &callbacks, &on_hit, &survives_faults,
                                   &waits, &timeout_s, &json, &why, &records))
    return NULL;
  job_object *self = (job_object *)PyType_GenericAlloc(type, 0);
  if (!self) return NULL;
  self->callbacks = Py_NewRef(callbacks);
  self->process = getpid();
  gs_python_options options = {.debugging = {.on_hit = (gs_on_hit)on_hit,
                                             .survives_faults = survives_faults,
                                             .stop_at_start = waits,
                                             .explain_hits = why,
                                             .stop_timeout_ns = (int64_t)(timeout_s * GS_NS_PER_S)},
                               .format = {.json = json, .why = why},
                               .host = gs_python_host_of(callbacks),
                               .records = records};
  gs_error err;
  if (!gs_python_succeeded(gs_python_create(&options, &self->job, &err), &err)) Py_CLEAR(self);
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
  return gs_python_succeeded(status, &err) ? Py_NewRef(Py_None) : NULL;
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
  return gs_python_succeeded(status, &err) ? Py_NewRef(Py_None) : NULL;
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

static PyObject *job_revive(job_object *self, PyObject *none) {
  (void)none;
  turn t;
  begin(&t, self);
  gs_debugger_revive(t.debugger);
  return finish(&t, GS_OK);
}

static PyObject *job_health(job_object *self, PyObject *none) {
  (void)none;
  return gs_wrap_health(gs_debugger_health(gs_python_debugger(self->job)), &self->base);
}

// ---- What it is made of

static PyObject *job_set_rank(job_object *self, PyObject *args) {
  unsigned rank;
  turn t;
  if (!PyArg_ParseTuple(args, "I", &rank)) return NULL;
  begin(&t, self);
  gs_tracer_set_rank(t.tracer, rank);
  return finish(&t, GS_OK);
}

static PyObject *job_add_root(job_object *self, PyObject *args) {
  const char *name, *family;
  gs_traced_root *root = NULL;
  turn t;
  if (!PyArg_ParseTuple(args, "ss", &name, &family)) return NULL;
  begin(&t, self);
  return finish_quietly(&t, gs_tracer_add_root(t.tracer, name, family, &root, &t.err))
             ? PyLong_FromVoidPtr(root)
             : NULL;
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
  turn t;
  if (!PyArg_ParseTuple(args, "O&ssszipO!O!", as_pointer, &root, &plan.node.name, &plan.node.op,
                        &plan.node.scope, &plan.kernel, &phase, &is_temporary, &PyTuple_Type, &outputs,
                        &PyTuple_Type, &lines))
    return NULL;
  plan.phase = (gs_phase)phase;
  plan.is_temporary = is_temporary;
  bool is_added = read_parts(outputs, lines, &parts) &&
                  (begin(&t, self), finish_quietly(&t, add_slot(root, plan, &parts, &slot, &t.err)));
  gs_vector_free(&parts.names);
  gs_vector_free(&parts.outputs);
  gs_vector_free(&parts.lines);
  return is_added ? PyLong_FromVoidPtr(slot) : NULL;
}

// ---- From any thread, also during a stop

static PyObject *job_poll(job_object *self, PyObject *none) {
  (void)none;
  unsigned wants;
  WITHOUT_GIL(wants = gs_python_poll(self->job));
  return PyLong_FromLong(wants);
}

static PyObject *job_is_stopped(job_object *self, PyObject *none) {
  (void)none;
  bool is_stopped;
  WITHOUT_GIL(is_stopped = gs_python_is_stopped(self->job));
  return PyBool_FromLong(is_stopped);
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
  Py_RETURN_NONE;
}

// ---- As it runs

static PyObject *job_set_step(job_object *self, PyObject *args) {
  long long step;
  turn t;
  if (!PyArg_ParseTuple(args, "L", &step)) return NULL;
  begin(&t, self);
  gs_tracer_set_step(t.tracer, step);
  gs_python_publish(self->job);
  return finish(&t, GS_OK);
}

static PyObject *job_begin_run(job_object *self, PyObject *args) {
  gs_traced_root *root;
  long long run;
  turn t;
  if (!PyArg_ParseTuple(args, "O&L", as_pointer, &root, &run)) return NULL;
  begin(&t, self);
  gs_python_publish(self->job);
  gs_tracer_judge_unused(t.tracer, root);
  return finish(&t, gs_tracer_begin_run(root, run));
}

static PyObject *job_note(job_object *self, PyObject *args) {
  gs_source source;
  int provenance, is_shared, is_brief;
  PyObject *tensor;
  turn t;
  if (!PyArg_ParseTuple(args, "O&sippO&O&O", as_pointer, &source.root, &source.name, &provenance, &is_shared,
                        &is_brief, as_tag, &source.tag, as_tag, &source.from, &tensor) ||
      !gs_describe(tensor, &source.host_tensor))
    return NULL;
  source.provenance = (gs_provenance)provenance;
  source.is_shared = is_shared;
  source.is_brief = is_brief;
  begin(&t, self);
  return finish(&t, gs_tracer_note(t.tracer, &source, &t.err));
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
  gs_traced_call call = {.describe = gs_describe_item};
  PyObject *tags, *tensors = NULL, *overwritten = NULL, *literal = Py_None, *state = NULL;
  long long run;
  turn t;
  if (!PyArg_ParseTuple(args, "O&LO!O!|O!O!O&IO", as_pointer, &call.slot, &run, &PyList_Type, &tags,
                        &PyList_Type, &call.context, &PyList_Type, &tensors, &PyList_Type, &overwritten,
                        as_tag, &call.first_tag, &call.flags, &literal) ||
      (literal != Py_None && !PyArg_ParseTuple(literal, "nd", &call.literal.place, &call.literal.number)))
    return NULL;
  call.run = run;
  call.literal.is_given = literal != Py_None;
  call.operands = read_tags(tags, &call.operand_count);
  if (overwritten && !PyErr_Occurred())
    call.results = read_results(tensors, overwritten, gs_slot_model(call.slot)->outputs.count);
  if (!PyErr_Occurred()) {
    begin(&t, self);
    state = finish(&t, (call.results ? gs_tracer_after : gs_tracer_before)(t.tracer, &call, &t.err));
  }
  free((void *)call.operands);
  free((void *)call.results);
  return state;
}

static PyObject *job_pause_here(job_object *self, PyObject *args) {
  const char *whereabouts;
  turn t;
  if (!PyArg_ParseTuple(args, "s", &whereabouts)) return NULL;
  begin(&t, self);
  return finish(&t, gs_debugger_poll(t.debugger, whereabouts));
}

// ---- Verdicts

static PyObject *job_count_checked(job_object *self, PyObject *args) {
  unsigned long long count;
  turn t;
  if (!PyArg_ParseTuple(args, "K", &count)) return NULL;
  begin(&t, self);
  gs_debugger_count_checked(t.debugger, count);
  return finish(&t, GS_OK);
}

static PyObject *job_unchecked(job_object *self, PyObject *args) {
  const char *what, *reason;
  turn t;
  if (!PyArg_ParseTuple(args, "ss", &what, &reason)) return NULL;
  begin(&t, self);
  gs_debugger_report_unchecked(t.debugger, reason, "%s", what);
  return finish(&t, GS_OK);
}

static PyObject *job_judge(job_object *self, PyObject *args) {
  PyObject *list, *state = NULL;
  int allows_masks;
  size_t count;
  turn t;
  if (!PyArg_ParseTuple(args, "O!p", &PyList_Type, &list, &allows_masks)) return NULL;
  gs_tag *tags = read_tags(list, &count);
  if (!PyErr_Occurred()) {
    begin(&t, self);
    gs_tracer_judge(t.tracer, tags, count, allows_masks);
    state = finish(&t, GS_OK);
  }
  free(tags);
  return state;
}

static PyObject *job_judge_unused(job_object *self, PyObject *none) {
  (void)none;
  turn t;
  begin(&t, self);
  gs_tracer_judge_unused(t.tracer, NULL);
  return finish(&t, GS_OK);
}

static PyObject *job_forget_spikes(job_object *self, PyObject *none) {
  (void)none;
  turn t;
  begin(&t, self);
  gs_debugger_forget_spikes(t.debugger);
  return finish(&t, GS_OK);
}

static PyObject *job_next_suspect(job_object *self, PyObject *none) {
  (void)none;
  gs_suspicion found;
  turn t;
  begin(&t, self);
  bool is_found = gs_tracer_next_suspect(t.tracer, &found);
  if (!finish_quietly(&t, GS_OK)) return NULL;
  if (!is_found) Py_RETURN_NONE;
  return Py_BuildValue("KsNN", (unsigned long long)found.guarded, found.origin,
                       PyBool_FromLong(found.is_from_other_rank), PyBool_FromLong(found.is_doubted));
}

static PyObject *job_prove(job_object *self, PyObject *args) {
  gs_proof proof;
  int is_exact;
  bool holds;
  turn t;
  if (!PyArg_ParseTuple(args, "O&O&O&p", as_tag, &proof.guarded, as_tag, &proof.first, as_tag, &proof.last,
                        &is_exact))
    return NULL;
  proof.is_exact = is_exact;
  begin(&t, self);
  return finish_quietly(&t, gs_tracer_prove(t.tracer, &proof, &holds, &t.err)) ? PyBool_FromLong(holds)
                                                                               : NULL;
}

static PyObject *job_remark(job_object *self, PyObject *args) {
  gs_tag tag;
  const char *sentence;
  int is_doubt;
  turn t;
  if (!PyArg_ParseTuple(args, "O&sp", as_tag, &tag, &sentence, &is_doubt)) return NULL;
  begin(&t, self);
  gs_tracer_remark(t.tracer, tag, sentence, is_doubt);
  return finish(&t, GS_OK);
}

static PyObject *job_report(job_object *self, PyObject *none) {
  (void)none;
  turn t;
  begin(&t, self);
  return finish(&t, gs_tracer_report(t.tracer));
}

static PyObject *job_accept(job_object *self, PyObject *none) {
  (void)none;
  turn t;
  begin(&t, self);
  gs_tracer_accept(t.tracer);
  return finish(&t, GS_OK);
}

static PyObject *job_dismiss(job_object *self, PyObject *none) {
  (void)none;
  turn t;
  begin(&t, self);
  gs_tracer_dismiss(t.tracer);
  return finish(&t, GS_OK);
}

static PyObject *job_mistake(job_object *self, PyObject *args) {
  gs_slot *slot;
  gs_mistake mistake = {0};
  turn t;
  if (!PyArg_ParseTuple(args, "O&ssss", as_pointer, &slot, &mistake.rule, &mistake.tensor, &mistake.reason,
                        &mistake.remedy))
    return NULL;
  begin(&t, self);
  return finish(&t, gs_tracer_report_mistake(t.tracer, slot, mistake, &t.err));
}

static PyObject *job_explain_failure(job_object *self, PyObject *args) {
  gs_traced_call call = {0};
  PyObject *tags, *answer = NULL;
  long long run;
  const char *detail;
  char *text = NULL;
  turn t;
  if (!PyArg_ParseTuple(args, "O&LO!s", as_pointer, &call.slot, &run, &PyList_Type, &tags, &detail))
    return NULL;
  call.run = run;
  call.operands = read_tags(tags, &call.operand_count);
  if (!PyErr_Occurred() &&
      (begin(&t, self),
       finish_quietly(&t, gs_python_explain_failure(self->job, &call, detail, &text, &t.err))))
    answer = PyUnicode_FromString(text);
  free(text);
  free((void *)call.operands);
  return answer;
}

// ---- The type

#define TAKES(name) GS_METHOD(#name, job_##name, METH_VARARGS)
#define TAKES_NOTHING(name) GS_METHOD(#name, job_##name, METH_NOARGS)

bool gs_add_job_type(PyObject *module) {
  static PyMethodDef methods[] = {
      TAKES(watch),
      TAKES(attach),
      TAKES(end),
      TAKES_NOTHING(revive),
      TAKES_NOTHING(health),
      TAKES(set_rank),
      TAKES(add_root),
      TAKES(add_slot),
      TAKES_NOTHING(poll),
      TAKES_NOTHING(is_stopped),
      TAKES_NOTHING(ranges),
      TAKES(count_collectives),
      TAKES(set_step),
      TAKES(begin_run),
      TAKES(note),
      GS_METHOD("before", job_operate, METH_VARARGS),
      GS_METHOD("after", job_operate, METH_VARARGS),
      TAKES(pause_here),
      TAKES(count_checked),
      TAKES(unchecked),
      TAKES(judge),
      TAKES_NOTHING(judge_unused),
      TAKES_NOTHING(forget_spikes),
      TAKES_NOTHING(next_suspect),
      TAKES(prove),
      TAKES(remark),
      TAKES_NOTHING(accept),
      TAKES_NOTHING(report),
      TAKES_NOTHING(dismiss),
      TAKES(mistake),
      TAKES(explain_failure),
      {0},
  };
  static PyType_Slot slots[] = {
      GS_SLOT(Py_tp_new, job_new), GS_SLOT(Py_tp_dealloc, job_dealloc), {Py_tp_methods, methods}, {0}};
  static PyType_Spec spec = {"graphstep._native.Job", sizeof(job_object), 0, Py_TPFLAGS_DEFAULT, slots};
  PyObject *type = PyType_FromSpec(&spec);
  halted = PyErr_NewExceptionWithDoc("graphstep.Halted", "A hit, or 'graphstep kill', has ended the job.",
                                     PyExc_SystemExit, NULL);
  bool is_added =
      !PyModule_AddObjectRef(module, "Job", type) && !PyModule_AddObjectRef(module, "Halted", halted);
  Py_XDECREF(type);
  return is_added;
}
