// graphstep._native, as _native.pyi describes it.
#include "python/native/guard_type.h"
#include "python/native/health_type.h"
#include "python/native/job_type.h"
#include "python/native/tags.h"

#include "base/clock.h"
#include "base/duration.h"

static PyObject *start(PyObject *module, PyObject *args) {
  (void)module;
  PyObject *tensor_type, *dtypes, *dense;
  if (!PyArg_ParseTuple(args, "O!O!O", &PyType_Type, &tensor_type, &PyDict_Type, &dtypes, &dense) ||
      !gs_host_start(dtypes) || !gs_tags_start(tensor_type, dense))
    return NULL;
  Py_RETURN_NONE;
}

static PyObject *print_through(PyObject *module, PyObject *function) {
  (void)module;
  gs_host_print_through(function);
  Py_RETURN_NONE;
}

static PyObject *is_risky(PyObject *module, PyObject *args) {
  (void)module;
  const char *op;
  if (!PyArg_ParseTuple(args, "s", &op)) return NULL;
  const gs_traits *traits = gs_traits_named(op);
  return PyBool_FromLong(traits->pole.words.why || traits->domain.words.why || traits->nan.why ||
                         traits->infinity.remedy || traits->flags & GS_ROUNDS_TO_ONE);
}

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

static bool add_constants(PyObject *module) {
#define CONSTANT(name) \
  { #name, GS_##name }
  static const struct {
    const char *name;
    long number;
  } constants[] = {
      CONSTANT(WANTS_FAULTS),   CONSTANT(WANTS_TENSORS),  CONSTANT(WANTS_CHANGE), CONSTANT(WANTS_STOPS),
      CONSTANT(FORWARD),        CONSTANT(BACKWARD),       CONSTANT(OPTIMIZER),    CONSTANT(FROM_INPUT),
      CONSTANT(FROM_PARAMETER), CONSTANT(FROM_BUFFER),    CONSTANT(IS_LOSS),      CONSTANT(IS_UNWATCHED),
      CONSTANT(IS_UPDATE),      CONSTANT(IS_JUDGED),      CONSTANT(ON_HIT_STOP),  CONSTANT(ON_HIT_CONTINUE),
      CONSTANT(ON_HIT_EXIT),    CONSTANT(BLANK),          CONSTANT(WANTS_INNER),  CONSTANT(IS_OUTPUT),
      CONSTANT(NEEDS_LOSS),     CONSTANT(IS_GUARDED),     CONSTANT(IS_BRIEF),     CONSTANT(HAS_SUSPECTS),
      CONSTANT(MADE_ORIGIN),    CONSTANT(SPOILT_WEIGHTS), CONSTANT(WANTS_SPIKES),
  };
  for (size_t i = 0; i < GS_COUNT(constants); i++)
    if (PyModule_AddIntConstant(module, constants[i].name, constants[i].number)) return false;
  return !PyModule_AddStringConstant(module, "SAMPLE_LOSSES", GS_SAMPLE_LOSSES);
}

PyMODINIT_FUNC PyInit__native(void);
PyMODINIT_FUNC PyInit__native(void) {
  static PyMethodDef functions[] = {GS_METHOD("start", start, METH_VARARGS),
                                    GS_METHOD("storage_of", gs_storage_of, METH_O),
                                    GS_METHOD("is_finite", gs_is_finite, METH_O),
                                    GS_METHOD("tag_of", gs_tag_of, METH_VARARGS),
                                    GS_METHOD("gather", gs_gather, METH_VARARGS),
                                    GS_METHOD("label", gs_label, METH_VARARGS),
                                    GS_METHOD("is_risky", is_risky, METH_VARARGS),
                                    GS_METHOD("print_through", print_through, METH_O),
                                    GS_METHOD("note", note, METH_VARARGS),
                                    GS_METHOD("duration", duration, METH_VARARGS),
                                    {0}};
  static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "graphstep._native", .m_size = -1,
                                   .m_methods = functions};
  PyObject *module = PyModule_Create(&definition);
  if (module && !(gs_add_job_type(module) && gs_add_health_type(module) && gs_add_guard_type(module) &&
                  add_constants(module) && gs_host_start_printing()))
    Py_CLEAR(module);
  return module;
}
